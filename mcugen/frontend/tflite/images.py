"""Operators that change an image's size: resizing, transposed convolution, and moves between space, depth and batch."""

import math
from dataclasses import replace

import numpy as np

from mcugen.frontend.tflite.indexing import take
from mcugen.frontend.tflite.layers import emit_layer, image, window_over, windowed_shape
from mcugen.frontend.tflite.movement import pairs
from mcugen.frontend.tflite.site import FLOAT, Site, Translator
from mcugen.frontend.tflite.weights import layer_bias, layer_weights
from mcugen.graph import Array, DType, Quantization, Shape, Tensor
from mcugen.graph.operators import Bilinear, Conv, Pair, Window
from mcugen.reference.units import round_half_away

_ONE = 2**10


def _resized_shape(site: Site, x: Tensor) -> Shape:
    site.require(len(x.shape) == 4, f"takes four axes, and its input has the shape {list(x.shape)}")
    return site.tensor((x.shape[0], *site.integers(1, 2), x.shape[3]), x).shape


def _spans(site: Site, size: int, new_size: int) -> Pair:
    """The lengths of the input and of the result that are mapped onto each other."""
    return (size - 1, new_size - 1) if site.options["AlignCorners"] and new_size > 1 else (size, new_size)


def _positions(site: Site, size: int, new_size: int) -> Array:
    span, new_span = _spans(site, size, new_size)
    centres = np.arange(new_size, dtype=np.float32) + np.float32(site.options["HalfPixelCenters"] / 2)
    return np.asarray(centres * (np.float32(span) / np.float32(new_span)))


def _resize_nearest(site: Site) -> Tensor:
    x = site.input()
    shape = _resized_shape(site, x)
    for axis in (2, 1):
        positions = _positions(site, x.shape[axis], shape[axis])
        indices = round_half_away(positions) if site.options["AlignCorners"] else np.floor(positions)
        x = take(site, x, site.constant(np.minimum(indices, x.shape[axis] - 1), DType.INT32), axis)
    return x


def _taps(site: Site, x: Tensor, size: int, new_size: int) -> list[Tensor]:
    is_centred = site.options["HalfPixelCenters"]
    if x.dtype is DType.FLOAT32:
        one, positions = 1, _positions(site, size, new_size) - np.float32(is_centred / 2)
    else:
        span, new_span = _spans(site, size, new_size)
        step = (_ONE * span + new_span // 2) // new_span
        one, positions = _ONE, np.arange(new_size) * step + is_centred * (step // 2 - _ONE // 2)
    first, fractions = np.divmod(np.clip(positions, 0, (size - 1) * one), one)
    taps = np.stack([first, np.minimum(first + 1, size - 1)], axis=1)
    return [site.constant(taps, DType.INT32), site.constant(fractions, x.dtype if one == 1 else DType.INT32)]


def _resize_bilinear(site: Site) -> Tensor:
    x = site.input(0, (*FLOAT, DType.INT8))
    shape = _resized_shape(site, x)
    taps = [tensor for axis in (1, 2) for tensor in _taps(site, x, x.shape[axis], shape[axis])]
    return site.emit(Bilinear(), [x, *taps], shape)


def _depth_to_space(site: Site, x: Tensor, block: Pair) -> Tensor:
    batch, height, width, channels = x.shape
    x = site.reshape(x, (batch, height, width, *block, channels // math.prod(block)))
    x = site.transpose(x, (0, 1, 3, 2, 4, 5))
    return site.reshape(x, (batch, height * block[0], width * block[1], x.shape[5]))


def _square_block(site: Site) -> Pair:
    size = site.options["BlockSize"]
    site.require(size > 0 and len(site.input().shape) == 4, "needs four axes, and a block size above 0")
    return size, size


def _blocked(site: Site, x: Tensor, block: Pair) -> Tensor:
    """[N, H / block, block, W / block, block, C]."""
    batch, height, width, channels = x.shape
    return site.reshape(x, (batch, height // block[0], block[0], width // block[1], block[1], channels))


def _space_to_depth(site: Site) -> Tensor:
    x = site.transpose(_blocked(site, site.input(), _square_block(site)), (0, 1, 3, 2, 4, 5))
    return site.reshape(x, (*x.shape[:3], math.prod(x.shape[3:])))


def _batch_operands(site: Site) -> tuple[Tensor, Pair, list[Pair]]:
    """The image, the block and the margins. A sequence becomes an image of one column."""
    x = site.relabel(site.input(), site.declared())
    site.require(len(x.shape) in (3, 4), "takes three or four axes")
    count = len(x.shape) - 2
    block = [*site.integers(1, count), 1]
    site.require(min(block) > 0, "has a block size below 1")
    x = site.reshape(x, (*x.shape[:2], math.prod(x.shape[2:-1]), x.shape[-1]))
    return x, (block[0], block[1]), [*pairs(site, 2, count), (0, 0)][:2]


def _with_input_rank(site: Site, x: Tensor) -> Tensor:
    return x if len(site.input().shape) == 4 else site.reshape(x, (*x.shape[:2], x.shape[3]))


def _space_to_batch(site: Site) -> Tensor:
    x, block, margins = _batch_operands(site)
    x = site.transpose(_blocked(site, site.pad(x, [(0, 0), *margins, (0, 0)]), block), (2, 4, 0, 1, 3, 5))
    return _with_input_rank(site, site.reshape(x, (math.prod(x.shape[:3]), *x.shape[3:])))


def _batch_to_space(site: Site) -> Tensor:
    x, block, margins = _batch_operands(site)
    batch, (height, width, channels) = x.shape[0] // math.prod(block), x.shape[1:]
    x = site.transpose(site.reshape(x, (*block, batch, height, width, channels)), (2, 3, 0, 4, 1, 5))
    x = site.reshape(x, (batch, height * block[0], width * block[1], channels))
    kept = {axis: range(before, x.shape[axis] - after) for axis, (before, after) in enumerate(margins, 1)}
    return _with_input_rank(site, site.slice(x, kept))


def _transpose_conv(site: Site) -> Tensor:
    """One convolution with a set of filters for each phase of the stride, whose results are then interleaved."""
    x = image(site, 2)
    weights = layer_weights(site, 1, x, rank=4)
    filters, height, width, depth = weights.shape
    shape = site.tensor(site.integers(0, 4) if site.input(0).is_constant else site.declared().shape, x).shape
    site.require(len(shape) == 4 and (shape[3], depth) == (filters, x.shape[3]), "has weights that do not fit")
    forward = window_over(site, shape, (height, width))
    stride, phases = forward.stride, math.prod(forward.stride)
    size = -(-height // stride[0]), -(-width // stride[1])
    site.tensor((phases, filters, *size, depth), weights)

    padding, crop = [], {}
    for axis in (0, 1):
        skipped = forward.padding[axis][0]
        first, last = skipped // stride[axis], (skipped + shape[1 + axis] - 1) // stride[axis]
        x = site.slice(x, {1 + axis: range(min(last + 1, x.shape[1 + axis]))})
        padding.append((size[axis] - 1 - first, last + 1 - x.shape[1 + axis]))
        crop[1 + axis] = range(skipped % stride[axis], skipped % stride[axis] + shape[1 + axis])
    window = Window(size, padding=(padding[0], padding[1]))

    taps = np.pad(weights.value, ((0, 0), (0, -height % stride[0]), (0, -width % stride[1]), (0, 0)))
    taps = taps.reshape(filters, size[0], stride[0], size[1], stride[1], depth)[:, ::-1, :, ::-1]
    bias = layer_bias(site, 3, x, weights)
    values = taps.transpose(2, 4, 0, 1, 3, 5).reshape(-1, *size, depth), np.tile(bias.value, phases)
    operands = [x, *(_for_each_phase(*pair, phases) for pair in zip((weights, bias), values, strict=True))]
    y = emit_layer(site, Conv(window, 1, site.clamp()), operands, windowed_shape(x, window, phases * filters))
    return site.slice(_depth_to_space(site, y, stride), crop)


def _for_each_phase(constant: Tensor, values: Array, phases: int) -> Tensor:
    quantization = constant.quantization
    if quantization and len(quantization.scales) > 1:
        quantization = Quantization(quantization.scales * phases)
    return replace(constant, shape=values.shape, quantization=quantization, data=np.ascontiguousarray(values))


TRANSLATORS: dict[str, Translator] = {
    "BATCH_TO_SPACE_ND": _batch_to_space,
    "DEPTH_TO_SPACE": lambda site: _depth_to_space(site, site.input(), _square_block(site)),
    "RESIZE_BILINEAR": _resize_bilinear,
    "RESIZE_NEAREST_NEIGHBOR": _resize_nearest,
    "SPACE_TO_BATCH_ND": _space_to_batch,
    "SPACE_TO_DEPTH": _space_to_depth,
    "TRANSPOSE_CONV": _transpose_conv,
}
