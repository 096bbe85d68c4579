"""Between real values and the values that a tensor stores."""

import numpy as np
import numpy.typing as npt

from mcugen.graph import Array, DType, Tensor
from mcugen.graph.fixed_point import stored_bounds
from mcugen.graph.operators import NO_CLAMP, Clamp


def _scales(tensor: Tensor) -> Array:
    """One scale, or a scale for each index of axis 0, shaped to broadcast over the tensor."""
    assert tensor.quantization
    scales = np.array(tensor.quantization.scales, np.float32)
    return scales.reshape(()) if scales.size == 1 else scales.reshape(-1, *[1] * (len(tensor.shape) - 1))


def round_half_away(values: Array) -> Array:
    wide = values.astype(np.float64)
    return np.asarray(np.trunc(wide + np.copysign(0.5, wide)))


def to_stored(real: npt.ArrayLike, tensor: Tensor) -> Array:
    """Quantizes in float32. Halves round away from zero, the result saturates, and NaN becomes the least value."""
    if tensor.quantization is None:
        return np.asarray(real).astype(tensor.dtype.value)
    with np.errstate(over="ignore"):
        steps = round_half_away(np.asarray(real, np.float32) / _scales(tensor)) + tensor.zero_point
    least, greatest = tensor.dtype.limits
    return np.asarray(np.fmin(np.fmax(steps, least), greatest)).astype(tensor.dtype.value)


def to_real(stored: npt.ArrayLike, tensor: Tensor) -> Array:
    if tensor.quantization is None:
        return np.asarray(stored, np.float32)
    return np.asarray((np.asarray(stored, np.float64) - tensor.zero_point) * _scales(tensor), np.float32)


def centered(stored: Array, tensor: Tensor) -> Array:
    """The steps from real zero, as int64."""
    return np.asarray(stored.astype(np.int64) - tensor.zero_point)


def clamped(values: Array, tensor: Tensor, clamp: Clamp = NO_CLAMP) -> Array:
    """`values`, which are in the tensor's stored units, within `clamp` and in the tensor's type."""
    if tensor.dtype is not DType.FLOAT32:
        values = np.clip(values, *stored_bounds(clamp, tensor))
    elif clamp != NO_CLAMP:
        values = np.clip(values, np.float32(clamp.low), np.float32(clamp.high))
    return np.asarray(values, tensor.dtype.value)
