"""Convolutions, dense layers and pools."""

from collections.abc import Sequence
from dataclasses import replace

import tflite

from mcugen.frontend.tflite.site import Site, Translator
from mcugen.frontend.tflite.tensors import UnsupportedError
from mcugen.frontend.tflite.weights import layer_bias, layer_weights
from mcugen.graph import Shape, Tensor
from mcugen.graph.fixed_point import to_multiplier
from mcugen.graph.operators import AveragePool, Conv, Dense, MaxPool, Pair, Window


def image(site: Site, position: int = 0) -> Tensor:
    x = site.operand(position)
    site.require(len(x.shape) == 4, f"takes four axes, and its input has the shape {list(x.shape)}")
    return x


def window_over(site: Site, shape: Shape, size: Pair) -> Window:
    options = site.options
    stride = options["StrideH"], options["StrideW"]
    dilation = options.get("DilationHFactor", 1), options.get("DilationWFactor", 1)
    site.require(min(*size, *stride, *dilation) > 0, "has a filter size, a stride or a dilation below 1")
    site.require(options["Padding"] in (tflite.Padding.SAME, tflite.Padding.VALID), "has an unknown kind of padding")
    window = Window(size, stride, dilation)
    if options["Padding"] == tflite.Padding.VALID:
        return window
    rows, columns = (max(window.reach(axis) - 1 - (shape[1 + axis] - 1) % stride[axis], 0) for axis in (0, 1))
    # The padded image has to be within the limits too.
    site.tensor((shape[0], shape[1] + rows, shape[2] + columns, shape[3]), site.declared())
    return replace(window, padding=((rows // 2, rows - rows // 2), (columns // 2, columns - columns // 2)))


def windowed_shape(x: Tensor, window: Window, channels: int) -> Shape:
    return x.shape[0], window.output_size(0, x.shape[1]), window.output_size(1, x.shape[2]), channels


def emit_layer(site: Site, operator: Conv | Dense, operands: Sequence[Tensor], shape: Sequence[int]) -> Tensor:
    x, weights, _ = operands
    result = site.result_like(x)
    if x.quantization and weights.quantization:
        site.check_multipliers(to_multiplier(x.scale * max(weights.quantization.scales) / result.scale))
    return site.emit(operator, operands, shape, result)


def _convolve(site: Site, x: Tensor, weights: Tensor) -> Tensor:
    filters, height, width, depth = weights.shape
    groups = x.shape[3] // depth
    fits = groups * depth == x.shape[3] and filters % groups == 0
    site.require(fits, f"has {filters} filters of depth {depth} for {x.shape[3]} channels")
    window = window_over(site, x.shape, (height, width))
    operands = x, weights, layer_bias(site, 2, x, weights)
    return emit_layer(site, Conv(window, groups, site.clamp()), operands, windowed_shape(x, window, filters))


def _conv(site: Site) -> Tensor:
    x = image(site)
    return _convolve(site, x, layer_weights(site, 1, x, rank=4))


def _depthwise(site: Site) -> Tensor:
    x = image(site)
    weights = layer_weights(site, 1, x, rank=4, channel_axis=3)
    site.require(weights.shape[3] == 1, "has weights whose first size is not 1")
    return _convolve(site, x, weights)


def _fully_connected(site: Site) -> Tensor:
    if site.options["WeightsFormat"]:
        raise UnsupportedError("its weights are shuffled")
    x = site.operand()
    weights = layer_weights(site, 1, x, rank=2)
    units, depth = weights.shape
    site.require(x.count % depth == 0, f"cannot divide {list(x.shape)} into rows of {depth}")
    if not (site.options["KeepNumDims"] and x.shape[-1:] == (depth,)):
        x = site.reshape(x, (x.count // depth, depth))
    operands = x, weights, layer_bias(site, 2, x, weights)
    return emit_layer(site, Dense(site.clamp()), operands, (*x.shape[:-1], units))


def _pool(site: Site, kind: type[AveragePool | MaxPool]) -> Tensor:
    x = image(site)
    x = site.relabel(x, site.result_like(x))
    window = window_over(site, x.shape, (site.options["FilterHeight"], site.options["FilterWidth"]))
    return site.emit(kind(window, site.clamp()), [x], windowed_shape(x, window, x.shape[3]))


TRANSLATORS: dict[str, Translator] = {
    "AVERAGE_POOL_2D": lambda site: _pool(site, AveragePool),
    "CONV_2D": _conv,
    "DEPTHWISE_CONV_2D": _depthwise,
    "FULLY_CONNECTED": _fully_connected,
    "MAX_POOL_2D": lambda site: _pool(site, MaxPool),
}
