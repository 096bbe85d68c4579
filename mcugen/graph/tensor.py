"""Tensors, their element types and their quantization."""

import math
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Self

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]
Shape = tuple[int, ...]


class DType(StrEnum):
    """An element type, spelled as NumPy and TVM spell it."""

    BOOL = "bool"
    INT8 = "int8"
    UINT8 = "uint8"
    INT16 = "int16"
    INT32 = "int32"
    INT64 = "int64"
    FLOAT32 = "float32"

    @property
    def itemsize(self) -> int:
        return np.dtype(self.value).itemsize

    @property
    def limits(self) -> tuple[int, int]:
        """The least and the greatest value of an integer type."""
        info = np.iinfo(self.value)
        return int(info.min), int(info.max)

    @property
    def c_name(self) -> str:
        return {DType.BOOL: "bool", DType.FLOAT32: "float"}.get(self, f"{self.value}_t")


@dataclass(frozen=True)
class Quantization:
    """real = scale * (stored - zero_point). Every scale is a float32 value.

    Activations have one scale. Weights and biases have a zero point of 0, and one scale or one per index of axis 0.
    """

    scales: tuple[float, ...]
    zero_point: int = 0

    @property
    def scale(self) -> float:
        (only,) = self.scales
        return only


@dataclass(frozen=True, eq=False)
class Tensor:
    """A value in a graph, row-major. Tensors are compared by identity: names are for people, and may repeat."""

    name: str
    shape: Shape
    dtype: DType
    quantization: Quantization | None = None
    data: Array | None = field(default=None, repr=False)
    """The value of a constant."""

    @classmethod
    def constant(cls, name: str, data: Array, quantization: Quantization | None = None) -> Self:
        return cls(name, tuple(data.shape), DType(data.dtype.name), quantization, data)

    @property
    def is_constant(self) -> bool:
        return self.data is not None

    @property
    def value(self) -> Array:
        assert self.data is not None, f"{self.name} is not a constant"
        return self.data

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.count * self.dtype.itemsize

    @property
    def scale(self) -> float:
        return self.quantization.scale if self.quantization else 1.0

    @property
    def zero_point(self) -> int:
        return self.quantization.zero_point if self.quantization else 0
