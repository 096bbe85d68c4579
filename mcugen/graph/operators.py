"""The operators. Images are NHWC. Integer arithmetic is TensorFlow Lite Micro's, bit for bit.

A node's tensors choose its arithmetic. Class and field names are part of the stored graph's format.
"""

import math
from dataclasses import dataclass
from typing import Literal

Pair = tuple[int, int]


@dataclass(frozen=True)
class Clamp:
    """An activation that bounds a result, in real units: ReLU is `Clamp(0)`."""

    low: float = -math.inf
    high: float = math.inf


NO_CLAMP = Clamp()


@dataclass(frozen=True)
class Window:
    """How a filter slides over an image. Pairs are (height, width); `padding` is ((top, bottom), (left, right))."""

    size: Pair
    stride: Pair = (1, 1)
    dilation: Pair = (1, 1)
    padding: tuple[Pair, Pair] = ((0, 0), (0, 0))

    def reach(self, axis: int) -> int:
        """The number of rows or columns from the first tap to the last."""
        return (self.size[axis] - 1) * self.dilation[axis] + 1

    def output_size(self, axis: int, input_size: int) -> int:
        return (input_size + sum(self.padding[axis]) - self.reach(axis)) // self.stride[axis] + 1


@dataclass(frozen=True)
class Operator:
    pass


@dataclass(frozen=True)
class Conv(Operator):
    """(x [N, H, W, C], constant weights [O, KH, KW, C / groups], constant bias [O]). Padding is real zero.

    Depthwise is `groups == C`, and one dimension is `W == 1`. With a float x, int8 weights are scaled to float and the
    bias is float. With an int8 x the bias is int32, in units of x's scale times the weights'.
    """

    window: Window
    groups: int = 1
    clamp: Clamp = NO_CLAMP


@dataclass(frozen=True)
class Dense(Operator):
    """(x [..., K], constant weights [O, K], constant bias [O]) gives [..., O]. Types are as for `Conv`."""

    clamp: Clamp = NO_CLAMP


@dataclass(frozen=True)
class AveragePool(Operator):
    """(x [N, H, W, C]). An integer result has x's quantization, and rounds halves away from stored zero."""

    window: Window
    clamp: Clamp = NO_CLAMP
    counts_padding: bool = False
    """Whether padding takes part, as real zero."""


@dataclass(frozen=True)
class MaxPool(Operator):
    """(x [N, H, W, C]). Padding takes no part. An integer result has x's quantization."""

    window: Window
    clamp: Clamp = NO_CLAMP


@dataclass(frozen=True)
class Binary(Operator):
    """(a, b), broadcast as NumPy does. Either may be a constant."""

    function: Literal["add", "sub", "mul", "div", "max", "min"]
    clamp: Clamp = NO_CLAMP


@dataclass(frozen=True)
class Clip(Operator):
    """(x): an activation that no layer took in. An integer result has x's quantization."""

    clamp: Clamp


@dataclass(frozen=True)
class Unary(Operator):
    """(x): a float function of one value. `alpha` is the slope of `leaky_relu`."""

    function: Literal["sigmoid", "tanh", "hard_swish", "leaky_relu", "exp", "log", "sqrt", "abs", "neg"]
    alpha: float = 0.0


@dataclass(frozen=True)
class Lookup(Operator):
    """(x, constant table [256]): any function of one 8-bit value. Entry 0 is for the least value of x's type."""


@dataclass(frozen=True)
class Softmax(Operator):
    """(x), along the last axis."""

    beta: float = 1.0
    logarithm: bool = False


@dataclass(frozen=True)
class Mean(Operator):
    """(x). The result's shape says whether the reduced axes are kept."""

    axes: tuple[int, ...]


@dataclass(frozen=True)
class Convert(Operator):
    """(x): the same real values in the result's type and quantization."""


@dataclass(frozen=True)
class Reshape(Operator):
    """(x): the same bytes, in the result's shape and quantization."""


@dataclass(frozen=True)
class Transpose(Operator):
    """(x). Axis `i` of the result is axis `permutation[i]` of x."""

    permutation: tuple[int, ...]


@dataclass(frozen=True)
class Pad(Operator):
    """(x), with (before, after) for each axis. `value` is in real units."""

    widths: tuple[Pair, ...]
    value: float = 0.0


@dataclass(frozen=True)
class Slice(Operator):
    """(x). Element `i` along an axis is x's `start + i * step`; the result's shape says how many there are."""

    starts: tuple[int, ...]
    steps: tuple[int, ...]


@dataclass(frozen=True)
class Concat(Operator):
    """(x, ...), all with the result's type and quantization."""

    axis: int


@dataclass(frozen=True)
class Foreign(Operator):
    """A serialized ONNX model with static shapes, whose inputs and outputs are the node's, by position."""

    onnx: bytes
