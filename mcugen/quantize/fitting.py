"""Error-aware rounding and bias correction, layer by layer.

Each layer is fitted to give the float layer's result from the input that it really gets, so it undoes a part of the
error before it. Its weights are then rounded one by one, and those still to come make up for each rounding, as in
GPTQ (Frantar et al., 2022). The bias takes the mean error that is left.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mcugen.graph import Array, Graph, Node
from mcugen.graph.operators import Conv
from mcugen.quantize.conversion import Conversion
from mcugen.quantize.options import WeightScale
from mcugen.quantize.precision import has_weights
from mcugen.quantize.progress import Progress
from mcugen.quantize.running import LayerwiseRun, traces
from mcugen.quantize.weights import WEIGHT_LIMIT, channel_scales, nearest_steps, real_constants, with_constants
from mcugen.reference import to_real
from mcugen.samples import Samples

_MOST_SAMPLES = 256
_MOST_TENSOR_BYTES = 48 << 20
_MOST_ROWS = 32768
_ROWS_AT_ONCE = 2048
_MOST_TAPS = 2048
"""A longer filter is rounded to nearest: its covariance is too large, and the samples say too little about it."""
_ROUNDING_DAMPING = 0.01
_FIT_DAMPING = 0.01


def working_set(graph: Graph, samples: Samples) -> list[Array]:
    """The values of `graph.sources` for as many samples as are held in memory at once."""
    largest = max(tensor.nbytes for node in graph.nodes for tensor in (*graph.sources, *node.outputs))
    most = min(max(_MOST_TENSOR_BYTES // max(largest, 1), 4), _MOST_SAMPLES)
    if not graph.states:
        return list(samples.spread(most).inputs)
    stride = -(-samples.count // most)
    rows = [
        [values[tensor] for tensor in graph.sources]
        for index, values in enumerate(traces(graph, samples))
        if index % stride == 0
    ]
    return [np.stack(column) for column in zip(*rows, strict=True)]


def fit(conversion: Conversion, sources: list[Array], rule: WeightScale, progress: Progress) -> Conversion:
    exact, quantized = LayerwiseRun(conversion.original, sources), LayerwiseRun(conversion.graph, sources)
    fitted = {}
    for node in progress.track(conversion.graph.nodes, "Fitting weights"):
        origin = conversion.origins.get(node)
        fitted[node] = node
        if origin and has_weights(node) and node.inputs[1].quantization and not node.inputs[0].is_constant:
            moments = _moments(origin, node, exact.values[origin.inputs[0]], quantized.values[node.inputs[0]])
            fitted[node] = _fitted(origin, node, moments, rule) if np.isfinite(moments.shift).all() else node
        quantized.advance(node, fitted[node])
        if origin:
            exact.advance(origin)
    origins = {fitted[node]: origin for node, origin in conversion.origins.items()}
    return Conversion(replace(conversion.graph, nodes=tuple(fitted.values())), conversion.original, origins)


@dataclass
class _Moments:
    """Of a layer's real input x [G, K] and of the shortfall s [G, O / G] of the float weights' result on it."""

    rows: int
    mean: Array
    shift: Array
    """The mean of s."""
    covariance: Array | None
    """[G, K, K]"""
    cross: Array | None
    """The covariance of x with s: [G, K, O / G]."""


def _rows(node: Node, x: Array, picks: Array) -> Array:
    """What the filters see at some places, counted through all samples of `x`: [G, places, K]."""
    if not isinstance(node.operator, Conv):
        return np.asarray(x.reshape(-1, x.shape[-1])[picks][np.newaxis])
    window, groups = node.operator.window, node.operator.groups
    images = np.pad(x.reshape(-1, *x.shape[2:]), ((0, 0), *window.padding, (0, 0)))
    spans = sliding_window_view(images, (window.reach(0), window.reach(1)), axis=(1, 2))
    patches = spans[:, :: window.stride[0], :: window.stride[1], :, :: window.dilation[0], :: window.dilation[1]]
    picked = patches[np.unravel_index(picks, patches.shape[:3])].reshape(len(picks), groups, -1, np.prod(window.size))
    return np.asarray(picked.transpose(1, 0, 3, 2).reshape(groups, len(picks), -1))


def _moments(origin: Node, node: Node, exact: Array, stored: Array) -> _Moments:
    weights, _ = real_constants(origin)
    groups, taps = getattr(node.operator, "groups", 1), weights.shape[1]
    filters = weights.reshape(groups, -1, taps).transpose(0, 2, 1)
    places = node.output.count // node.output.shape[-1]
    share = min(1.0, _MOST_ROWS / (places * len(exact)))
    chunk = max(1, int(_ROWS_AT_ONCE / (places * share)))
    is_small = taps <= _MOST_TAPS
    random = np.random.RandomState(0)
    count, total, shift = 0, np.zeros((groups, taps)), np.zeros(filters[:, 0].shape)
    squares, cross = np.zeros((groups, taps, taps) if is_small else 0), np.zeros(filters.shape)
    for start in range(0, len(exact), chunk):
        wanted = exact[start : start + chunk]
        picks = np.flatnonzero(random.random_sample(len(wanted) * places) < share)
        if not len(picks):
            continue
        given = to_real(stored[start : start + chunk], node.inputs[0])
        x = _rows(node, given, picks).astype(np.float64)
        shortfall = _rows(node, wanted - given, picks) @ filters
        count, total, shift = count + len(picks), total + x.sum(axis=1), shift + shortfall.sum(axis=1)
        if is_small:
            squares += x.transpose(0, 2, 1) @ x
            cross += x.transpose(0, 2, 1) @ shortfall
    mean, shift = total / count, shift / count
    if not is_small:
        return _Moments(count, mean, shift, None, None)
    covariance = squares / count - mean[:, :, np.newaxis] * mean[:, np.newaxis]
    return _Moments(count, mean, shift, covariance, cross / count - mean[:, :, np.newaxis] * shift[:, np.newaxis])


def _fitted(origin: Node, node: Node, moments: _Moments, rule: WeightScale) -> Node:
    flat, bias = real_constants(origin)
    groups, taps = moments.mean.shape
    weights = target = flat.reshape(groups, -1, taps)
    if moments.covariance is not None and moments.cross is not None:
        doubt = taps / moments.rows
        covariance = _damped(moments, _FIT_DAMPING + doubt)
        target = weights + np.linalg.solve(covariance, moments.cross).transpose(0, 2, 1)
    scales = channel_scales(node, target.reshape(flat.shape), bias, rule).reshape(groups, -1)
    if moments.covariance is None:
        steps = nearest_steps(target, scales)
    else:
        steps = _round_in_turn(target / scales[..., np.newaxis], _damped(moments, _ROUNDING_DAMPING + doubt / 10))
    lost = np.einsum("gok,gk->go", weights - steps * scales[..., np.newaxis], moments.mean)
    return with_constants(node, steps, scales.ravel(), bias + (lost + moments.shift).ravel())


def _damped(moments: _Moments, share: float) -> Array:
    """The covariance with a heavier diagonal, which keeps weights near their own values where samples say little."""
    assert moments.covariance is not None
    variances = np.maximum(np.einsum("gkk->gk", moments.covariance), 0)
    floor = 1e-6 * np.mean(moments.mean**2) + 1e-6 * variances.mean() + 1e-30
    added = share * (variances + variances.mean(axis=1, keepdims=True)) / 2 + floor
    return np.asarray(moments.covariance + added[:, :, np.newaxis] * np.eye(added.shape[1]))


def _round_in_turn(weights: Array, covariance: Array) -> Array:
    """Rounds `weights` [G, O / G, K], which are in steps, beginning with those whose inputs vary most."""
    order = np.argsort(-np.einsum("gkk->k", covariance), kind="stable")
    spread = np.linalg.cholesky(np.linalg.inv(covariance[:, order][:, :, order]))
    pending = np.ascontiguousarray(weights[:, :, order].transpose(0, 2, 1))
    errors, steps = np.zeros_like(pending), np.empty_like(weights)
    for turn, tap in enumerate(order):
        wanted = pending[:, turn] - (spread[:, turn : turn + 1, :turn] @ errors[:, :turn])[:, 0]
        steps[:, :, tap] = np.clip(np.rint(wanted), -WEIGHT_LIMIT, WEIGHT_LIMIT)
        errors[:, turn] = (wanted - steps[:, :, tap]) / spread[:, turn, turn, np.newaxis]
    return steps
