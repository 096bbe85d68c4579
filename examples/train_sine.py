"""Trains examples/sine_model.onnx: a 1-16-16-1 network that gives sin(x) for x from 0 to 2 pi.

Run it as `python examples/train_sine.py [OUT.onnx]`. It needs only NumPy and onnx, and takes a few seconds.
"""

import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
import numpy.typing as npt
import onnx
from onnx import helper, numpy_helper

Array = npt.NDArray[np.float64]

WIDTHS = (1, 16, 16, 1)
STEPS = 6000
BATCH = 128


def activations(layers: list[list[Array]], x: Array) -> list[Array]:
    """The input, then each layer's result. All but the last have a ReLU."""
    values = [x]
    for index, (weights, bias) in enumerate(layers, start=1):
        sums = values[-1] @ weights + bias
        values.append(sums if index == len(layers) else np.maximum(sums, 0))
    return values


def gradients(layers: list[list[Array]], x: Array) -> list[Array]:
    """Of the mean squared error, for each layer's weights and then its bias."""
    *inputs, result = activations(layers, x)
    slope = 2 * (result - np.sin(x)) / len(x)
    found: list[Array] = []
    for (weights, _), before in zip(reversed(layers), reversed(inputs), strict=True):
        found = [before.T @ slope, slope.sum(axis=0), *found]
        slope = slope @ weights.T * (before > 0)
    return found


def train() -> list[list[Array]]:
    """Adam, with a learning rate that falls to zero."""
    random = np.random.RandomState(1)
    layers = [[random.normal(0, fan_in**-0.5, (fan_in, width)), np.zeros(width)] for fan_in, width in pairwise(WIDTHS)]
    layers[0][1] = -layers[0][0][0] * np.linspace(0, 2 * np.pi, WIDTHS[1])  # Spreads the ReLUs' bends over the range.
    parameters = [values for layer in layers for values in layer]
    means, squares = ([np.zeros_like(values) for values in parameters] for _ in range(2))
    for step in range(1, STEPS + 1):
        slopes = gradients(layers, random.uniform(0, 2 * np.pi, (BATCH, 1)))
        rate = 0.01 * (1 - step / STEPS) * np.sqrt(1 - 0.999**step) / (1 - 0.9**step)
        for values, mean, square, slope in zip(parameters, means, squares, slopes, strict=True):
            mean += 0.1 * (slope - mean)
            square += 0.001 * (slope**2 - square)
            values -= rate * mean / (np.sqrt(square) + 1e-8)
    return layers


def to_onnx(layers: list[list[Array]]) -> onnx.ModelProto:
    nodes, constants, value = [], [], "x"
    for index, layer in enumerate(layers, start=1):
        names = [f"weights{index}", f"bias{index}"]
        constants += [
            numpy_helper.from_array(array.astype("f4"), name) for array, name in zip(layer, names, strict=True)
        ]
        result = "y" if index == len(layers) else f"sums{index}"
        nodes.append(helper.make_node("Gemm", [value, *names], [result], f"dense{index}"))
        if index < len(layers):
            value = f"hidden{index}"
            nodes.append(helper.make_node("Relu", [result], [value], f"relu{index}"))
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", 1]) for name in "xy")
    graph = helper.make_graph(nodes, "sine", [x], [y], constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=7)


def main() -> None:
    path = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).with_name("sine_model.onnx")
    layers = train()
    onnx.save(to_onnx(layers), path)
    x = np.linspace(0, 2 * np.pi, 1000)[:, np.newaxis]
    print(f"{path}: the largest error is {np.abs(activations(layers, x)[-1] - np.sin(x)).max():.4f}")


if __name__ == "__main__":
    main()
