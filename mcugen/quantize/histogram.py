"""The distribution of a tensor's values, in a fixed space."""

import math

import numpy as np

from mcugen.graph import Array

_BINS = 8192
_LEAST_REACH = 2.0**-40


class Histogram:
    """Bins from -reach to reach, merged in pairs whenever a value falls outside.

    Zeros are not counted: every scale stores them exactly.
    """

    def __init__(self) -> None:
        self.low = 0.0
        self.high = 0.0
        self.is_finite = True
        self._reach = _LEAST_REACH
        self._counts = np.zeros(_BINS)

    def add(self, values: Array) -> None:
        low, high = float(values.min(initial=0)), float(values.max(initial=0))
        if not (math.isfinite(low) and math.isfinite(high)):
            self.is_finite = False
            return
        self.low, self.high = min(self.low, low), max(self.high, high)
        while max(-low, high) >= self._reach:
            self._reach *= 2
            if self._counts.any():
                self._counts = np.pad(self._counts.reshape(-1, 2).sum(axis=1), _BINS // 4)
        bins = (values.ravel() * np.float32(_BINS / 2 / self._reach) + np.float32(_BINS / 2)).astype(np.intp)
        self._counts += np.bincount(bins, minlength=_BINS + 1)[:_BINS]
        self._counts[_BINS // 2] -= values.size - np.count_nonzero(values)

    def bins(self) -> tuple[Array, Array]:
        """The centres and counts of the bins from `low` to `high`."""
        width = 2 * self._reach / _BINS
        centres = (np.arange(_BINS) + 0.5) * width - self._reach
        inside = (centres >= self.low - width) & (centres <= self.high + width)
        return np.clip(centres[inside], self.low, self.high), self._counts[inside]
