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
    """(a, b), broadcast as NumPy does. Either may be a constant.

    `prelu` is a, times b where a is negative. Integer `max` and `min` have one quantization throughout.
    """

    function: Literal["add", "sub", "mul", "div", "max", "min", "prelu", "squared_difference"]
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
class Logistic(Operator):
    """(x): the sigmoid or the tanh of an int16 value. The result is int16 with a scale of 2**-15."""

    function: Literal["sigmoid", "tanh"]


@dataclass(frozen=True)
class Softmax(Operator):
    """(x), along the last axis. An integer result has `fixed_point.softmax_quantization`."""

    beta: float = 1.0
    logarithm: bool = False


@dataclass(frozen=True)
class Mean(Operator):
    """(x). The result's shape says whether the reduced axes are kept."""

    axes: tuple[int, ...]


@dataclass(frozen=True)
class Reduce(Operator):
    """(x), shaped as for `Mean`. A sum of integers is int32 and counts steps from real zero."""

    function: Literal["sum", "max", "min"]
    axes: tuple[int, ...]


@dataclass(frozen=True)
class L2Normalize(Operator):
    """(x), int8, along the last axis. The result is int8 with a scale of 1/128."""


@dataclass(frozen=True)
class MatMul(Operator):
    """(a [..., M, K], b [..., N, K]) gives [..., M, N]. The leading axes broadcast; neither needs to be a constant.

    Integers count from their zero points, and a result without a quantization is their plain int32 sum.
    """


@dataclass(frozen=True)
class Bilinear(Operator):
    """(x [N, H, W, C], row taps [OH, 2], row fractions [OH], column taps [OW, 2], column fractions [OW]).

    All but x are constant. A fraction is the second tap's weight: float for a float x, else int32 in units of 2**-10.
    An integer result has x's quantization.
    """


@dataclass(frozen=True)
class Gate:
    """An activation inside a `Recurrent` cell. `alpha` is a slope and `beta` an offset, where it has them."""

    function: Literal["sigmoid", "tanh", "relu", "leaky_relu", "softsign", "affine", "hard_sigmoid"]
    alpha: float = 0.0
    beta: float = 0.0


@dataclass(frozen=True)
class Recurrent(Operator):
    """Float (x [T, N, K], weights [G * H, K], recurrent weights [G * H, H], both biases [2 * G * H], hidden [N, H]).

    Gives the hidden state of every step [T, N, H]. An LSTM also takes its cell state [N, H] and gives the last one,
    and may then take peepholes [3 * H]. Constant weights may be int8, as for `Dense`.

    The rest is as in ONNX. The G gates are update, reset, candidate for a GRU, and input, output, forget, candidate
    for an LSTM. `gates` are the functions for a gate, for the candidate and for the cell state. A limit of 0 is none.
    """

    cell: Literal["rnn", "gru", "lstm"]
    gates: tuple[Gate, ...]
    reverse: bool = False
    linear_before_reset: bool = False
    clip: float = 0.0
    cell_clip: float = 0.0


@dataclass(frozen=True)
class QuantizedLstm(Operator):
    """(x [N, T, K], hidden [N, H], cell [N, H], constant weights [4H, K], recurrent weights [4H, H], bias [4H]).

    Gives (the hidden state of every step [N, T, H], the last hidden state, the last cell state). The gates are in the
    order input, forget, cell, output. The cell state is int16, and stays within `cell_clip` if that is above 0.
    """

    cell_clip: float = 0.0


@dataclass(frozen=True)
class Rescale(Operator):
    """(x): its steps from real zero, times `mantissa * 2**(exponent - 31)`, are the result's steps. It saturates."""

    mantissa: int
    exponent: int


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
class Take(Operator):
    """(x, int32 indices), as `numpy.take`. An index outside the axis counts as the nearest one inside."""

    axis: int


@dataclass(frozen=True)
class SelectBoxes(Operator):
    """(corners [N, 4], scores [N, C]): non-maximum suppression, in float. Columns before `first_class` take no part.

    Gives (corners [1, M, 4], classes [1, M], scores [1, M], count [1]), by falling score, with zeros after the count.
    Without `per_class`, each box stands for its best class alone, and all of them compete.
    """

    least_score: float
    greatest_overlap: float
    per_class: int | None = None
    first_class: int = 0


@dataclass(frozen=True)
class Foreign(Operator):
    """A serialized ONNX model with static shapes, whose inputs and outputs are the node's, by position."""

    onnx: bytes
