"""The integer parameters that TensorFlow Lite Micro derives from scales. Applying them is each engine's own work."""

import math
from typing import NamedTuple

import numpy as np

from mcugen.graph.graph import Node
from mcugen.graph.operators import Binary, Clamp, Softmax
from mcugen.graph.tensor import DType, Quantization, Tensor


class Multiplier(NamedTuple):
    """The factor `mantissa * 2**(exponent - 31)`. The mantissa is 0, or from 2**30 to below 2**31."""

    mantissa: int
    exponent: int


def _round_half_away(value: float) -> int:
    return int(math.copysign(math.floor(abs(value) + 0.5), value))


def to_multiplier(factor: float) -> Multiplier:
    fraction, exponent = math.frexp(factor)
    mantissa = _round_half_away(fraction * 2**31)
    if mantissa == 2**31:
        mantissa, exponent = mantissa // 2, exponent + 1
    return Multiplier(0, 0) if exponent < -31 else Multiplier(mantissa, exponent)


def channel_multipliers(node: Node) -> list[Multiplier]:
    """What turns each output channel's sum into the result's units, for an integer `Conv` or `Dense`."""
    x, weights = node.inputs[:2]
    assert weights.quantization
    scales = np.broadcast_to(weights.quantization.scales, weights.shape[:1])
    return [to_multiplier(x.scale * float(scale) / node.output.scale) for scale in scales]


class SumScaling(NamedTuple):
    """An integer add or sub: shift each operand left by `headroom`, rescale it, combine, and rescale by `result`."""

    headroom: int
    a: Multiplier
    b: Multiplier
    result: Multiplier


def sum_scaling(node: Node) -> SumScaling:
    assert isinstance(node.operator, Binary)
    a, b = node.inputs
    headroom = 15 if node.output.dtype is DType.INT16 else 20
    common = 2 * max(a.scale, b.scale)
    factors = [a.scale / common, b.scale / common, common / (2**headroom * node.output.scale)]
    if node.operator.function == "sub":  # TFLite Micro divides in float32 here, and in float64 for add.
        factors = [float(np.float32(factor)) for factor in factors]
    return SumScaling(headroom, *map(to_multiplier, factors))


def product_multiplier(node: Node) -> Multiplier:
    a, b = node.inputs
    return to_multiplier(a.scale * b.scale / node.output.scale)


def quotient_multiplier(node: Node) -> Multiplier:
    a, b, result = (np.float32(tensor.scale) for tensor in (*node.inputs, node.output))
    return to_multiplier(float(a / (b * result)))


def conversion_multiplier(node: Node) -> Multiplier:
    return to_multiplier(node.inputs[0].scale / node.output.scale)


def mean_multiplier(node: Node) -> Multiplier:
    """What turns a sum of steps from real zero into the mean. Its mantissa may be as low as 2**29."""
    mantissa, exponent = conversion_multiplier(node)
    count = node.inputs[0].count // node.output.count
    shift = min(count.bit_length() - 1, 31 + exponent)
    return Multiplier((mantissa << shift) // count, exponent - shift)


class SoftmaxScaling(NamedTuple):
    """`multiplier` takes an 8-bit value's distance from its row's greatest to Q5.26, and `inverse` takes it back."""

    multiplier: Multiplier
    inverse: Multiplier
    radius: int
    """Values further than this from the greatest take no part."""


def softmax_scaling(node: Node) -> SoftmaxScaling:
    assert isinstance(node.operator, Softmax)
    multiplier = to_multiplier(min(max(node.operator.beta * node.inputs[0].scale * 2**26, 1), 2**31 - 1))
    inverse = to_multiplier(2 ** (31 - multiplier.exponent) / multiplier.mantissa)
    return SoftmaxScaling(multiplier, inverse, (31 << 26) >> multiplier.exponent)


def softmax_quantization(operator: Softmax) -> Quantization:
    """The only quantization that an int8 softmax's result can have."""
    return Quantization((1 / 16,), 127) if operator.logarithm else Quantization((1 / 256,), -128)


def stored_value(real: float, tensor: Tensor) -> int:
    """The integer that stands for `real` in `tensor`, saturated."""
    least, greatest = tensor.dtype.limits
    with np.errstate(over="ignore"):
        steps = float(np.float32(real) / np.float32(tensor.scale))
    if math.isinf(steps):
        return greatest if steps > 0 else least
    return min(max(tensor.zero_point + _round_half_away(steps), least), greatest)


def stored_bounds(clamp: Clamp, tensor: Tensor) -> tuple[int, int]:
    return stored_value(clamp.low, tensor), stored_value(clamp.high, tensor)
