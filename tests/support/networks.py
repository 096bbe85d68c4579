"""Builds graphs with seeded random weights, scaled so that results spread over their range."""

import math

import numpy as np

from mcugen.graph import DType, Graph, Node, Quantization, Tensor
from mcugen.graph.operators import NO_CLAMP, AveragePool, Binary, Clamp, Conv, Dense, MaxPool, Reshape, Window

RELU = Clamp(0.0)
SAME_3X3 = Window((3, 3), padding=((1, 1), (1, 1)))
POINTWISE = Window((1, 1))


class Network:
    """`precision` is "int8", "int16", "float" or "weights"."""

    def __init__(self, seed=0, precision="int8"):
        self.rng = np.random.default_rng(seed)
        self.precision = precision
        self.dtype = {"int8": DType.INT8, "int16": DType.INT16}.get(precision, DType.FLOAT32)
        self.inputs, self.nodes = [], []

    def integer(self, low, high):
        return int(self.rng.integers(low, high, endpoint=True))

    def pick(self, *choices):
        return choices[self.integer(0, len(choices) - 1)]

    def any_clamp(self):
        return self.pick(NO_CLAMP, NO_CLAMP, RELU, RELU, Clamp(0.0, 1.5), Clamp(-1.0, 1.0))

    def any_window(self, x, dilates=True):
        axes = []
        for size in x.shape[1:3]:
            taps, dilation = self.pick(1, 2, 3, 3, 4, 5), self.pick(1, 1, 1, 2) if dilates else 1
            taps = 1 if size == 1 and self.pick(0, 1, 1) else taps
            reach = (taps - 1) * dilation + 1
            before, after = self.pick((0, 0), ((reach - 1) // 2, reach // 2), (reach - 1, 0))
            axes.append((taps, self.pick(1, 1, 2, 3), dilation, (before, max(after, reach - size - before))))
        return Window(*zip(*axes, strict=True))

    def input(self, *shape):
        self.inputs.append(self.tensor(shape))
        return self.inputs[-1]

    def tensor(self, shape, clamp=NO_CLAMP):
        name = f"t{len(self.nodes)}"
        if self.dtype == DType.FLOAT32:
            return Tensor(name, tuple(shape), self.dtype)
        scale = float(np.float32(self.rng.uniform(2, 4) / self.dtype.limits[1]))
        zero_point = self.pick(-128, -128, -128, -60, 0) if clamp.low == 0 else self.integer(-100, 100)
        return Tensor(name, tuple(shape), self.dtype, Quantization((scale,), zero_point * (self.dtype == DType.INT8)))

    def add_node(self, operator, inputs, output):
        self.nodes.append(Node(f"n{len(self.nodes)}", operator, tuple(inputs), (output,)))
        return output

    def parameters(self, x, shape, per_channel=True, dead=()):
        """The filters listed in `dead` are all zero."""
        count, depth = shape[0], math.prod(shape[1:])
        biases = self.rng.uniform(-0.5, 0.5, count)
        steps = self.rng.integers(-127, 127, shape, endpoint=True).astype("int8")
        steps[list(dead)] = 0
        scales = (self.rng.uniform(0.3, 1.5, count if per_channel else 1) / (127 * math.sqrt(depth))).astype("float32")
        quantization = Quantization(tuple(map(float, scales)))
        if self.precision == "float":
            weights = Tensor.constant("w", steps * scales.reshape(-1, *[1] * (len(shape) - 1)))
        else:
            weights = Tensor.constant("w", steps, quantization)
        if self.dtype == DType.FLOAT32:
            return weights, Tensor.constant("b", biases.astype("float32"))
        units = scales * np.float32(x.scale)
        stored = np.round(biases / units).astype("int64" if self.dtype == DType.INT16 else "int32")
        return weights, Tensor.constant("b", stored, Quantization(tuple(map(float, units))))

    def conv(self, x, channels, window=POINTWISE, groups=1, clamp=RELU, **options):
        parameters = self.parameters(x, (channels, *window.size, x.shape[3] // groups), **options)
        return self.add_node(
            Conv(window, groups, clamp), (x, *parameters), self.tensor(_slid(x, window, channels), clamp)
        )

    def depthwise(self, x, window=SAME_3X3, **options):
        return self.conv(x, x.shape[3], window, x.shape[3], **options)

    def dense(self, x, channels, clamp=RELU, **options):
        parameters = self.parameters(x, (channels, x.shape[-1]), **options)
        return self.add_node(Dense(clamp), (x, *parameters), self.tensor((*x.shape[:-1], channels), clamp))

    def pool(self, x, operator: AveragePool | MaxPool):
        return self.add_node(
            operator, (x,), Tensor("pooled", _slid(x, operator.window, x.shape[3]), x.dtype, x.quantization)
        )

    def add(self, a, b, clamp=RELU):
        return self.add_node(Binary("add", clamp), (a, b), self.tensor(a.shape, clamp))

    def reshape(self, x, *shape):
        return self.add_node(Reshape(), (x,), Tensor("reshaped", shape, x.dtype, x.quantization))

    def graph(self, *outputs, states=()):
        held = [state.current for state in states]
        return Graph(tuple(x for x in self.inputs if x not in held), outputs, tuple(self.nodes), tuple(states))


def _slid(x, window, channels):
    return (x.shape[0], window.output_size(0, x.shape[1]), window.output_size(1, x.shape[2]), channels)
