"""What the weights of an int8 layer prove about its sums, and the one-shift form of its requantization.

For a right shift s, TensorFlow Lite Micro's two roundings of sum * mantissa come to

    (sum * mantissa + 2^30 + 2^(30 + s) - (sum < 0 ? 2^31 : 0)) >> (31 + s)

and the term for negative sums does not matter where the output is clamped at its zero point, as after ReLU.
"""

from dataclasses import dataclass

import numpy as np

from mcugen.graph import Array, DType, Node
from mcugen.graph.fixed_point import Multiplier, channel_multipliers, stored_bounds
from mcugen.graph.operators import Clamp

# With these, twice a sum fits in 32 bits, and so does its product's high word plus the shifted zero point.
MOST_SHIFT = 22
_MOST_SUM = 2**30 - 1
_USUAL_SUM = 2**23 - 1


@dataclass(frozen=True)
class Sums:
    """Each array has one entry for each output channel."""

    weights: Array
    """[channels, taps], as int64."""
    biases: Array
    """With the input's zero point folded in: they go with stored inputs, and padding that is the zero point."""
    reach: Array
    """No input gives a sum of greater magnitude."""
    mantissas: Array
    shifts: Array
    zero_points: Array
    bounds: tuple[int, int]
    rounds_up: bool
    """Whether negative sums may round halves up too."""

    @property
    def is_uniform(self) -> bool:
        return all(len(np.unique(each)) == 1 for each in (self.mantissas, self.shifts, self.zero_points))

    def addend(self, channel: int, scaled_by: int = 0) -> int:
        """What to add to the high word of (sum << (1 + scaled_by)) * mantissa, before a shift by `scaled_by` more.

        With `scaled_by` 0 the high word must be rounded to nearest; otherwise it must be rounded down.
        """
        shift = int(self.shifts[channel]) + scaled_by
        first_half = (1 << scaled_by) >> 1
        second_half = 1 << (shift - 1) if self.shifts[channel] else 0
        return first_half + second_half + (int(self.zero_points[channel]) << shift)


def analyse(node: Node, clamp: Clamp) -> Sums | None:
    """None unless the layer is int8 and its scales suit the one-shift form, as those of trained models do."""
    x, weight_tensor, bias = node.inputs
    if not x.dtype == weight_tensor.dtype == node.output.dtype == DType.INT8:
        return None
    weights = weight_tensor.value.reshape(weight_tensor.shape[0], -1).astype(np.int64)
    biases = bias.value.astype(np.int64) - x.zero_point * weights.sum(axis=1)
    least = biases + np.minimum(-128 * weights, 127 * weights).sum(axis=1)
    most = biases + np.maximum(-128 * weights, 127 * weights).sum(axis=1)
    reach = np.maximum(-least, most)
    multipliers = channel_multipliers(node)
    mantissas = np.array([each.mantissa for each in multipliers])
    shifts = np.array([-each.exponent for each in multipliers])
    zero_point = node.output.zero_point
    zero_points = np.full(len(weights), zero_point)
    low, high = stored_bounds(clamp, node.output)
    # Dead channels have wild scales and biases; but their output is a constant, which needs neither.
    wild = (reach > _USUAL_SUM) | (shifts > MOST_SHIFT - 7) | (mantissas == 0)
    tame_shift = int(shifts[~wild].max()) if not wild.all() else 1
    has_own_scale = len(set(multipliers)) > 1
    for channel in np.flatnonzero((wild | has_own_scale) & (shifts >= 0) & (reach < 2**31)):
        ends = np.clip(scaled(np.array([least[channel], most[channel]]), multipliers[channel]) + zero_point, low, high)
        if ends[0] == ends[1]:
            weights[channel] = biases[channel] = reach[channel] = mantissas[channel] = 0
            shifts[channel], zero_points[channel] = tame_shift, ends[0]
    rounds_up = low >= zero_point or not shifts.any()
    if reach.max() > _MOST_SUM or shifts.max() > MOST_SHIFT or shifts.min() < (0 if rounds_up else 1):
        return None
    return Sums(weights, biases, reach, mantissas, shifts, zero_points, (low, high), rounds_up)


def scaled(sums: Array, multiplier: Multiplier) -> Array:
    """The formula above, for int64 `sums` within 31 bits and a multiplier below one."""
    shift = -multiplier.exponent
    second_half = (1 << (30 + shift)) - np.where(sums < 0, 2**31, 0) if shift else 0
    result: Array = (sums * multiplier.mantissa + 2**30 + second_half) >> (31 + shift)
    return result
