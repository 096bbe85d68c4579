"""Chooses the inputs' ranges by the error at the far end of the model.

An input cannot be equalized, so a few large values in one feature can leave all the others with a handful of steps.
Whether those values matter, only the model can say.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from mcugen.graph import Array, DType, Graph, Tensor
from mcugen.graph.operators import Softmax
from mcugen.quantize.calibration import Calibration
from mcugen.quantize.groups import has_one_origin, range_groups
from mcugen.quantize.metrics import relative_noise, sqnr_db
from mcugen.quantize.options import Range
from mcugen.quantize.progress import Progress
from mcugen.quantize.ranges import CLIPPING_WEIGHT, quantization_for
from mcugen.quantize.running import real_outputs, some
from mcugen.reference import to_real, to_stored
from mcugen.samples import Samples

_MOST_SAMPLES = 200
_LEAST_SAMPLES = 32
_NARROWING = 0.94
_MOST_CLIPPED_SHARE = 0.005
_EXACT_DB = 80


def narrow_inputs(
    graph: Graph, calibration: Calibration, samples: Samples, stated: Collection[Tensor], progress: Progress
) -> Calibration:
    few = some(graph, samples, _MOST_SAMPLES)
    if few.count < _LEAST_SAMPLES:
        return calibration
    scores = _without_last_softmax(graph)
    expected = real_outputs(scores, few, progress, "Choosing the inputs' ranges")
    ranges = dict(calibration.int8)
    for group in range_groups(graph):
        tensor = group[0]
        if tensor in graph.inputs and tensor in ranges and tensor not in stated and has_one_origin(graph, group):
            index = graph.inputs.index(tensor)
            ranges |= dict.fromkeys(group, _best_range(scores, few, expected, index, ranges[tensor]))
    return replace(calibration, int8=ranges)


def _without_last_softmax(graph: Graph) -> Graph:
    """After a softmax, the error is that of a few doubtful samples; before it, all of them count."""
    producers = [graph.producer(tensor) for tensor in graph.outputs]
    outputs = (
        node.inputs[0] if node and isinstance(node.operator, Softmax) else tensor
        for tensor, node in zip(graph.outputs, producers, strict=True)
    )
    return replace(graph, outputs=tuple(outputs))


def _best_range(graph: Graph, samples: Samples, expected: list[Array], index: int, bounds: Range) -> Range:
    """Draws in each end for as long as that helps.

    The noise of rounding is measured once, and falls with the square of the step. That of clipping is measured alone.
    """
    values = samples.inputs[index]
    stored = Tensor("", (), DType.INT8, quantization_for(bounds, DType.INT8))
    rounded = to_real(to_stored(values, stored), stored)
    if sqnr_db(values, rounded) > _EXACT_DB:
        return bounds

    def noise(changed: Array) -> float:
        differs = (changed != values).reshape(samples.count, -1).any(axis=1)
        rows = np.arange(samples.count) if graph.states else np.flatnonzero(differs)
        if not differs.any():
            return 0.0
        given = Samples((*samples.inputs[:index], changed, *samples.inputs[index + 1 :])).take(rows)
        actual = [column.copy() for column in expected]
        for column, part in zip(actual, real_outputs(graph, given), strict=True):
            column[rows] = part
        return relative_noise(expected, actual)

    rounding = noise(rounded) / (bounds[1] - bounds[0]) ** 2

    def cost(low: float, high: float) -> float:
        if np.mean((values < low) | (values > high)) > _MOST_CLIPPED_SHARE:
            return np.inf
        return rounding * (high - low) ** 2 + CLIPPING_WEIGHT * noise(np.clip(values, low, high))

    least = cost(*bounds)
    for low_share, high_share in ((_NARROWING, 1), (1, _NARROWING)):
        while (found := cost(*(narrower := (bounds[0] * low_share, bounds[1] * high_share)))) < least:
            bounds, least = narrower, found
    return bounds
