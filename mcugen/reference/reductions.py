"""Means and softmax."""

import numpy as np

from mcugen.graph import Array, DType, Node
from mcugen.graph.fixed_point import mean_multiplier, softmax_scaling
from mcugen.graph.operators import Mean, Softmax
from mcugen.reference.arithmetic import (
    INT32_MIN,
    exp_of_negative,
    logarithm,
    multiply_high,
    reciprocal,
    rescale,
    shift_right,
)
from mcugen.reference.units import centered, clamped


def mean(operator: Mean, node: Node, x: Array) -> Array:
    if x.dtype == np.float32:
        return np.asarray(x.mean(axis=operator.axes, dtype=np.float64))
    sums = centered(x, node.inputs[0]).sum(axis=operator.axes)
    return clamped(rescale(sums, *mean_multiplier(node)) + node.output.zero_point, node.output)


def softmax(operator: Softmax, node: Node, x: Array) -> Array:
    if node.inputs[0].dtype is not DType.FLOAT32:
        return _softmax_8(operator, node, x)
    exponents = (x - x.max(axis=-1, keepdims=True)) * np.float32(operator.beta)
    powers = np.exp(exponents)
    sums = powers.sum(axis=-1, keepdims=True)
    return np.asarray(exponents - np.log(sums) if operator.logarithm else powers / sums)


def _softmax_8(operator: Softmax, node: Node, x: Array) -> Array:
    scaling, result = softmax_scaling(node), node.output
    least, greatest = result.dtype.limits
    differences = x.astype(np.int64) - x.max(axis=-1, keepdims=True)
    counts = differences >= -scaling.radius
    exponents = rescale(differences * counts, *scaling.multiplier)
    powers = exp_of_negative(exponents, 5) * counts
    sums = shift_right(powers, 12).sum(axis=-1, keepdims=True)
    if operator.logarithm:
        log_sums = logarithm(np.minimum(sums, 2**31 - 1))
        counts &= differences > rescale(log_sums + INT32_MIN, *scaling.inverse)
        return clamped(np.where(counts, shift_right(exponents - log_sums, 22) + greatest, least), result)
    inverse, shift = reciprocal(np.minimum(sums, 2**31 - 1), 12)
    return clamped(shift_right(multiply_high(inverse, powers), shift + 31 - 8 * result.dtype.itemsize) + least, result)
