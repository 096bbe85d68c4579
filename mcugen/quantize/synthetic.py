"""Made-up samples, for when the user has none."""

from collections.abc import Sequence

import numpy as np

from mcugen.graph import Array, DType, Tensor
from mcugen.quantize.options import Range
from mcugen.samples import Samples


def synthetic_samples(inputs: Sequence[Tensor], ranges: Sequence[Range | None], count: int) -> Samples:
    """An input without a range gets its type's whole range if it is quantized, and 0 to 1 if not."""
    # Unlike `default_rng`, this generator gives the same stream in every version of NumPy.
    random = np.random.RandomState(0)
    columns = (_values(tensor, bounds, count, random) for tensor, bounds in zip(inputs, ranges, strict=True))
    return Samples(tuple(columns), synthetic=True)


def _values(tensor: Tensor, bounds: Range | None, count: int, random: np.random.RandomState) -> Array:
    low, high = bounds or (tensor.dtype.limits if tensor.quantization else (0, 1))
    values: Array = low + (high - low) * _textures(tensor.shape, count, random)
    return (values if tensor.dtype is DType.FLOAT32 else values.round()).astype(tensor.dtype.value)


def _textures(shape: tuple[int, ...], count: int, random: np.random.RandomState) -> Array:
    """Values from 0 to 1. Filters answer to patches as well as to noise, so the grain differs between samples."""
    if np.prod(shape) == 1:
        return random.permutation(np.linspace(0, 1, count)).reshape(count, *shape)
    samples = np.empty((count, *shape))
    for index in range(count):
        grain = 1 << index % 4
        coarse = np.ix_(*(np.arange(size) // (grain if size > 4 else 1) for size in shape))
        samples[index] = random.random_sample(shape)[coarse]
    return samples
