"""Arithmetic on two tensors, and changes of type."""

from functools import partial
from typing import Literal

import numpy as np

from mcugen.frontend.tflite.site import FLOAT, QUANTIZED, Site, Translator
from mcugen.frontend.tflite.tensors import UnsupportedError, channel_scales
from mcugen.graph import DType, Tensor
from mcugen.graph.fixed_point import to_multiplier
from mcugen.graph.operators import Binary, Convert


def _binary(function: Literal["add", "sub", "mul", "div"], site: Site) -> Tensor:
    a = site.operand(0, (*FLOAT, *QUANTIZED, DType.INT32))
    b, result = site.operand(1, (a.dtype,)), site.result_like(a)
    if a.dtype is DType.INT32:
        a, b, result = (site.relabel(tensor, DType.INT32) for tensor in (a, b, site.tensor((), DType.INT32)))
    elif a.quantization:
        factors = {"mul": a.scale * b.scale, "div": a.scale / b.scale}
        site.check_multipliers(to_multiplier(factors.get(function, max(a.scale, b.scale)) / result.scale))
    return site.emit(Binary(function, site.clamp()), [a, b], site.broadcast(a.shape, b.shape), result)


def _extreme(function: Literal["max", "min"], site: Site) -> Tensor:
    a, b = (site.relabel(site.input(position), site.declared()) for position in (0, 1))
    if a.dtype is DType.BOOL:
        raise UnsupportedError("its inputs are bool")
    return site.emit(Binary(function), [a, b], site.broadcast(a.shape, b.shape))


def _quantize(site: Site) -> Tensor:
    x, result = site.operand(0, (*FLOAT, *QUANTIZED, DType.INT32)), site.declared()
    site.require(result.quantization and (x.quantization or x.dtype in FLOAT), "lacks a scale")
    if (x.dtype, x.quantization) == (result.dtype, result.quantization):
        return x
    if x.quantization and x.scale / result.scale * 2 ** (8 * min(x.dtype.itemsize, 2)) > 2**31:
        raise UnsupportedError("its result's scale is so fine that the integer arithmetic would overflow")
    return site.emit(Convert(), [x], like=result)


def _dequantize(site: Site) -> Tensor:
    stored = site.stored(0)
    if stored.data is not None and stored.scales.size > 1:
        axis = site.axis(stored.quantized_axis, len(stored.shape))
        scales = np.array(channel_scales(stored, axis))
        site.require(stored.zero_points.size in (1, scales.size), "has more scales than zero points, or fewer")
        return site.constant(
            ((stored.data.swapaxes(axis, -1) - stored.zero_points) * scales).swapaxes(axis, -1), *FLOAT
        )
    x = site.operand()
    # float16 weights are float32 already.
    return x if x.dtype is DType.FLOAT32 else site.emit(Convert(), [x], like=DType.FLOAT32)


TRANSLATORS: dict[str, Translator] = {
    "ADD": partial(_binary, "add"),
    "DEQUANTIZE": _dequantize,
    "DIV": partial(_binary, "div"),
    "MAXIMUM": partial(_extreme, "max"),
    "MINIMUM": partial(_extreme, "min"),
    "MUL": partial(_binary, "mul"),
    "QUANTIZE": _quantize,
    "SUB": partial(_binary, "sub"),
}
