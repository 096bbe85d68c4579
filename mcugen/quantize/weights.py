"""A layer's int8 weights and its bias."""

from dataclasses import replace

import numpy as np

from mcugen.graph import Array, DType, Node, Quantization, Tensor
from mcugen.quantize.options import WeightScale

WEIGHT_LIMIT = 127
# A channel that is nearly dead would otherwise get a tiny scale, and a bias that the fast kernels' sums cannot hold.
_BIAS_LIMITS = {DType.INT8: 2.0**21, DType.INT16: 2.0**29}
# Finer weights than this, in output steps for each input step, change no result. Dead filters then round to zeros.
_LEAST_MULTIPLIERS = {DType.INT8: 2.0**-20, DType.INT16: 2.0**-28}
_LEAST_SCALE = 1e-20


def channel_scales(node: Node, weights: Array, bias: Array, rule: WeightScale) -> Array:
    """`node` has its final activations; `weights` [O, K] and `bias` are in real units."""
    x = node.inputs[0]
    scales = np.maximum(np.abs(weights).max(axis=1) / WEIGHT_LIMIT, _LEAST_SCALE)
    if x.quantization:
        scales = np.maximum(scales, np.abs(bias) / x.scale / _BIAS_LIMITS[x.dtype])
        scales = np.maximum(scales, _LEAST_MULTIPLIERS[x.dtype] * node.output.scale / x.scale)
    if rule == "power2":
        scales = 2.0 ** np.ceil(np.log2(scales))
    return np.asarray(scales.astype(np.float32), np.float64)


def nearest_steps(weights: Array, scales: Array) -> Array:
    return np.asarray(np.clip(np.rint(weights / scales[..., np.newaxis]), -WEIGHT_LIMIT, WEIGHT_LIMIT))


def with_constants(node: Node, steps: Array, scales: Array, bias: Array) -> Node:
    x, old_weights, old_bias = node.inputs
    stored = steps.reshape(old_weights.shape).astype(np.int8)
    weights = Tensor.constant(old_weights.name, stored, Quantization(tuple(scales.tolist())))
    if not x.quantization:
        return replace(node, inputs=(x, weights, Tensor.constant(old_bias.name, bias.astype(np.float32))))
    units, limit = scales * x.scale, 2 * _BIAS_LIMITS[x.dtype]
    sums = np.clip(np.rint(bias / units), -limit, limit).astype(np.int32 if x.dtype is DType.INT8 else np.int64)
    quantization = Quantization(tuple(units.astype(np.float32).tolist()))
    return replace(node, inputs=(x, weights, Tensor.constant(old_bias.name, sums, quantization)))


def real_constants(node: Node) -> tuple[Array, Array]:
    """A float layer's weights as [O, K], and its bias."""
    _, weights, bias = node.inputs
    return weights.value.reshape(weights.shape[0], -1).astype(np.float64), bias.value.astype(np.float64)


def rounded_to_nearest(node: Node, rule: WeightScale) -> Node:
    weights, bias = real_constants(node)
    scales = channel_scales(node, weights, bias, rule)
    return with_constants(node, nearest_steps(weights, scales), scales, bias)
