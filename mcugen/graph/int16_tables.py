"""The tables between whose entries TensorFlow Lite Micro interpolates the functions of an int16 value."""

from collections.abc import Callable
from functools import cache

import numpy as np

from mcugen.graph.tensor import Array

_INTERVALS = 512


@cache
def sigmoid_table() -> Array:
    """65536 * sigmoid(i / 24), as int32. Each entry is raised by half of what interpolation loses midway."""

    def sigmoid(steps: Array) -> Array:
        return np.asarray(65536 / (1 + np.exp(-steps / 24)))

    steps = np.arange(255)
    loss = sigmoid(steps + 0.5) - (sigmoid(steps) + sigmoid(steps + 1)) / 2
    return np.array([*np.round(sigmoid(steps) + loss / 2), 65535], np.int32)


@cache
def exp_table() -> Array:
    """e**x in Q0.15, for x from -10 to 0."""
    return _sampled(lambda x: np.exp(x.astype(np.float64)).astype(np.float32), span=10, zero_point=32767)


@cache
def reciprocal_table() -> Array:
    """1 / (1 + x) in Q0.15, for x from 0 to 1."""
    return _sampled(lambda x: 1 / (1 + x), span=1, zero_point=-32768)


def _sampled(function: Callable[[Array], Array], span: int, zero_point: int) -> Array:
    """Every step is in float32, as in TFLite Micro: a last bit here can change an entry."""

    def nearest(values: Array) -> Array:
        return np.asarray(np.trunc(values.astype(np.float64) + np.copysign(0.5, values)), np.float32)

    scale, result_scale = np.float32(span) / 65535, np.float32(2) / 65535
    first, last = scale * (-32768 - zero_point), scale * (32767 - zero_point)
    step, gain = (last - first) / _INTERVALS, 65536 / (result_scale * 32767 + result_scale * 32768)
    points = first + np.arange(_INTERVALS + 1, dtype=np.float32) * step
    samples = function(points) * gain
    midway_error = nearest((samples[1:] + nearest(samples[:-1])) / 2) - nearest(function(points[:-1] + step / 2) * gain)
    entries = np.append(nearest(samples[:-1]) - nearest(midway_error / 2), nearest(function(np.array([last])) * gain))
    return np.asarray(np.clip(entries, -32768, 32767), np.int16)
