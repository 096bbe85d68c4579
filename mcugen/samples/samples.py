"""What a reader is told, and what it gives."""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]
Resize = Literal["stretch", "crop"]


@dataclass(frozen=True)
class InputSpec:
    """An input of the model that the samples are for."""

    name: str
    shape: tuple[int, ...]
    dtype: str = "float32"
    """Its type in the source model, which raw files are taken to have."""
    channels_moved: bool = False
    """`shape` is NHWC where the source model has NCHW, so arrays may come in either layout."""

    @property
    def count(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True, kw_only=True)
class SampleOptions:
    """What a file cannot say of itself. Each field is the command line's option of that name."""

    label_column: str | None = None
    bin_type: str | None = None
    image_resize: Resize | None = None
    image_range: tuple[float, float] | None = None
    image_mean: tuple[float, ...] | None = None
    image_std: tuple[float, ...] | None = None

    def over(self, fallback: "SampleOptions") -> "SampleOptions":
        """These options, with those of `fallback` where one is not set."""
        return replace(fallback, **{key: value for key, value in vars(self).items() if value is not None})


@dataclass(frozen=True, eq=False)
class Samples:
    inputs: tuple[Array, ...]
    """For each input, [samples, *its shape], of the file's own element type."""
    labels: Array | None = None
    synthetic: bool = False
    class_names: tuple[str, ...] = ()
    """The names that the labels number, where the file had names."""

    @property
    def count(self) -> int:
        return len(self.inputs[0])

    def row(self, index: int) -> list[Array]:
        return [values[index] for values in self.inputs]

    def take(self, rows: slice | Array) -> Self:
        labels = None if self.labels is None else self.labels[rows]
        return replace(self, inputs=tuple(values[rows] for values in self.inputs), labels=labels)

    def spread(self, most: int) -> Self:
        """At most `most` samples, evenly spaced, since files are often sorted by class."""
        if self.count <= most:
            return self
        return self.take(np.linspace(0, self.count - 1, most).round().astype(np.intp))
