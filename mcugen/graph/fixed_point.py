"""The integer parameters that TensorFlow Lite Micro derives from scales. Applying them is each engine's own work."""

import math
from typing import NamedTuple

import numpy as np

from mcugen.graph.graph import Node
from mcugen.graph.operators import Clamp
from mcugen.graph.tensor import Tensor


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
