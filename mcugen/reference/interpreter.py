"""Runs one node, or a whole graph with its state."""

from collections.abc import Callable, Sequence

import numpy as np

from mcugen.graph import Array, Graph, Node, State, Tensor, operators
from mcugen.reference import detection, elementwise, float_cells, foreign, movement, quantized_lstm, reductions, windows

# Each takes (operator, node, *inputs), and gives the values of its output, or a list for its outputs, in any shape.
_IMPLEMENTATIONS: dict[type[operators.Operator], Callable[..., Array | list[Array]]] = {
    operators.AveragePool: windows.average_pool,
    operators.Bilinear: windows.bilinear,
    operators.Binary: elementwise.binary,
    operators.Clip: elementwise.clip,
    operators.Concat: movement.concat,
    operators.Conv: windows.conv,
    operators.Convert: elementwise.convert,
    operators.Dense: windows.dense,
    operators.Foreign: foreign.foreign,
    operators.L2Normalize: reductions.l2_normalize,
    operators.Logistic: elementwise.logistic,
    operators.Lookup: elementwise.lookup,
    operators.MatMul: reductions.mat_mul,
    operators.MaxPool: windows.max_pool,
    operators.Mean: reductions.mean,
    operators.Pad: movement.pad,
    operators.QuantizedLstm: quantized_lstm.quantized_lstm,
    operators.Recurrent: float_cells.recurrent,
    operators.Reduce: reductions.reduce,
    operators.Rescale: elementwise.rescale_steps,
    operators.Reshape: movement.reshape,
    operators.SelectBoxes: detection.select_boxes,
    operators.Slice: movement.slice_,
    operators.Softmax: reductions.softmax,
    operators.Take: movement.take,
    operators.Transpose: movement.transpose,
    operators.Unary: elementwise.unary,
}


def evaluate(node: Node, inputs: Sequence[Array]) -> list[Array]:
    """`inputs` has a value for each of the node's inputs, constants included."""
    with np.errstate(all="ignore"):
        results = _IMPLEMENTATIONS[type(node.operator)](node.operator, node, *inputs)
        return [
            np.asarray(result, tensor.dtype.value, order="C").reshape(tensor.shape)
            for result, tensor in zip(results if isinstance(results, list) else [results], node.outputs, strict=True)
        ]


def _initial_value(state: State) -> Array:
    current = state.current
    if state.initial is not None:
        return state.initial.value.reshape(current.shape)
    return np.full(current.shape, current.zero_point, current.dtype.value)


def _value(tensor: Tensor, values: dict[Tensor, Array]) -> Array:
    return tensor.value if tensor.is_constant else values[tensor]


class Interpreter:
    """Takes and gives one sample at a time, in the tensors' stored types."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.reset()

    def reset(self) -> None:
        self._state = {state.current: _initial_value(state) for state in self.graph.states}

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        values = self.trace(inputs)
        return [_value(tensor, values) for tensor in self.graph.outputs]

    def trace(self, inputs: Sequence[Array]) -> dict[Tensor, Array]:
        """Runs once, and gives the value of every tensor but the constants."""
        values = dict(self._state)
        for tensor, given in zip(self.graph.inputs, inputs, strict=True):
            values[tensor] = np.asarray(given).astype(tensor.dtype.value, casting="same_kind").reshape(tensor.shape)
        for node in self.graph.nodes:
            results = evaluate(node, [_value(tensor, values) for tensor in node.inputs])
            values.update(zip(node.outputs, results, strict=True))
        self._state = {state.current: _value(state.updated, values) for state in self.graph.states}
        return values
