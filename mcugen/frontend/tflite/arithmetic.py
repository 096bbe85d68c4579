"""Arithmetic on two tensors, and changes of type."""

from functools import partial
from typing import Literal

from mcugen.frontend.tflite.regions import region
from mcugen.frontend.tflite.site import FLOAT, QUANTIZED, Site, Translator
from mcugen.frontend.tflite.tensors import UnsupportedError
from mcugen.frontend.tflite.weights import real_constant
from mcugen.graph import DType, Tensor
from mcugen.graph.fixed_point import to_multiplier
from mcugen.graph.operators import Binary, Convert


def _binary(function: Literal["add", "sub", "mul", "div", "squared_difference"], site: Site) -> Tensor:
    a = site.operand(0, (*FLOAT, *QUANTIZED, DType.INT32))
    b, result = site.operand(1, (a.dtype,)), site.result_like(a)
    if a.dtype is DType.INT32:
        a, b, result = (site.relabel(tensor, DType.INT32) for tensor in (a, b, site.tensor((), DType.INT32)))
    elif a.quantization:
        factors = {"mul": a.scale * b.scale, "div": a.scale / b.scale, "squared_difference": max(a.scale, b.scale) ** 2}
        site.check_multipliers(to_multiplier(factors.get(function, max(a.scale, b.scale)) / result.scale))
    return site.emit(Binary(function, site.clamp()), [a, b], site.broadcast(a.shape, b.shape), result)


def _prelu(site: Site) -> Tensor:
    x = site.operand()
    slope, result = site.operand(1, (DType.INT8,) if x.quantization else FLOAT), site.result_like(x)
    site.check_multipliers(to_multiplier(x.scale * max(slope.scale, 1) / result.scale))
    return site.emit(Binary("prelu"), [x, slope], site.broadcast(x.shape, slope.shape), result)


def _floored(function: Literal["div", "mod"], site: Site) -> Tensor:
    a = site.input(0, (*FLOAT, DType.INT32))
    b = site.input(1, (a.dtype,))
    shape = site.tensor(site.broadcast(a.shape, b.shape), a).shape
    if a.dtype is DType.INT32:
        if not (a.is_constant and b.is_constant and b.value.all()):
            raise UnsupportedError("it takes float32, or int32 constants with a divisor other than 0")
        return site.constant(a.value // b.value if function == "div" else a.value % b.value, a.dtype)
    # The quotient comes from the exact remainder: a rounded a / b can reach the next whole number.
    body = "rest = Mod<fmod = 1>(a, b) signs = Sign(rest) along = Mul(signs, b) is_over = Less(along, c) "
    constants = [site.constant(0, a.dtype)]
    if function == "mod":
        body += "wrapped = Add(rest, b) y = Where(is_over, wrapped, rest)"
    else:
        body += "whole = Sub(a, rest) near = Div(whole, b) cut = Round(near) "
        body += "less = Sub(cut, d) y = Where(is_over, less, cut)"
        constants.append(site.constant(1, a.dtype))
    return region(site, body, [a, b, *constants], shape, a)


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
    if site.stored(0).data is not None:
        return real_constant(site, 0)
    return site.emit(Convert(), [site.operand(0, QUANTIZED)], like=DType.FLOAT32)


TRANSLATORS: dict[str, Translator] = {
    "ADD": partial(_binary, "add"),
    "DEQUANTIZE": _dequantize,
    "DIV": partial(_binary, "div"),
    "FLOOR_DIV": partial(_floored, "div"),
    "FLOOR_MOD": partial(_floored, "mod"),
    "MAXIMUM": partial(_extreme, "max"),
    "MINIMUM": partial(_extreme, "min"),
    "MUL": partial(_binary, "mul"),
    "PRELU": _prelu,
    "QUANTIZE": _quantize,
    "SQUARED_DIFFERENCE": partial(_binary, "squared_difference"),
    "SUB": partial(_binary, "sub"),
}
