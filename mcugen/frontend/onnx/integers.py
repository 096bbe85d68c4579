"""Turns the float layers between an ONNX model's quantize and dequantize nodes into int8 layers.

It walks the graph and notes each tensor's twin: an int8 tensor with the same real values. A layer whose inputs have
twins, and whose result is quantized next, is computed on those. The float nodes that are left over are dead code.
"""

from dataclasses import replace

import numpy as np

from mcugen.graph import DType, Graph, Node, Quantization, Tensor
from mcugen.graph import operators as op
from mcugen.graph.fixed_point import softmax_quantization
from mcugen.passes import simplify
from mcugen.passes.rewriting import followers, keeps_meaning, reshape_node
from mcugen.reference import evaluate, to_real, to_stored

_MOVERS = (op.Reshape, op.Transpose, op.Slice, op.MaxPool)
_LARGEST_BIAS = 2**30
_LARGEST_MULTIPLIER = 2**7


def use_integer_operators(graph: Graph) -> Graph:
    if not any(isinstance(node.operator, op.Convert) for node in graph.nodes):
        return graph
    graph = simplify(_with_quantized_inputs(graph))
    rewriter = _Rewriter(graph)
    for node in graph.nodes:
        rewriter.visit(node)
    return replace(graph, nodes=tuple(rewriter.nodes))


def _with_quantized_inputs(graph: Graph) -> Graph:
    """An integer input takes the scale with which the model reads it."""
    labelled: dict[Tensor, Tensor] = {}
    for source in graph.inputs:
        chain = [source]
        while (node := graph.sole_consumer(chain[-1])) and isinstance(node.operator, _MOVERS) and keeps_meaning(node):
            chain.append(node.output)
        readers = graph.consumers(chain[-1])
        meanings = {node.output.quantization if isinstance(node.operator, op.Reshape) else None for node in readers}
        if len(meanings) == 1 and (quantization := meanings.pop()):
            labelled |= {tensor: replace(tensor, quantization=quantization) for tensor in chain}

    def relabelled(tensors: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        return tuple(labelled.get(tensor, tensor) for tensor in tensors)

    nodes = tuple(
        replace(node, inputs=relabelled(node.inputs), outputs=relabelled(node.outputs)) for node in graph.nodes
    )
    return Graph(relabelled(graph.inputs), relabelled(graph.outputs), nodes)


def _signed(tensor: Tensor) -> Quantization:
    return Quantization((tensor.scale,), tensor.zero_point - 128 * (tensor.dtype == DType.UINT8))


class _Rewriter:
    def __init__(self, graph: Graph) -> None:
        self.nodes: list[Node] = []
        self._graph = graph
        self._twins: dict[Tensor, Tensor] = {}

    def visit(self, node: Node) -> None:
        twin = self._integer_result(node) if len(node.outputs) == 1 else None
        if twin is None:
            self.nodes.append(node)
            return
        result = node.output
        self._twins[result] = twin
        if twin.dtype == result.dtype:
            self.nodes.append(reshape_node(twin, result))
        else:
            self.nodes.append(Node(node.name, op.Convert(), (twin,), (result,)))

    def _twin(self, node: Node, tensor: Tensor) -> Tensor | None:
        if tensor not in self._twins and tensor.quantization and not tensor.is_constant:
            self._twins[tensor] = self._requantized(node, tensor, _signed(tensor))
        return self._twins.get(tensor)

    def _emit(
        self, node: Node, operator: op.Operator, inputs: list[Tensor], quantization: Quantization | None
    ) -> Tensor:
        shape = inputs[0].shape if isinstance(operator, op.Convert) else node.output.shape
        result = Tensor(node.output.name, shape, DType.INT8, quantization)
        self.nodes.append(Node(node.name, operator, tuple(inputs), (result,)))
        return result

    def _requantized(self, node: Node, x: Tensor, quantization: Quantization) -> Tensor:
        is_ready = (x.dtype, x.quantization) == (DType.INT8, quantization)
        return x if is_ready else self._emit(node, op.Convert(), [x], quantization)

    def _integer_result(self, node: Node) -> Tensor | None:
        operator, result = node.operator, node.output
        x = self._twin(node, node.inputs[0])
        if isinstance(operator, op.Convert):
            return self._requantized(node, x or node.inputs[0], _signed(result)) if result.quantization else x
        if x and isinstance(operator, _MOVERS):
            return self._emit(node, operator, [x], x.quantization) if keeps_meaning(node) else None
        if x and isinstance(operator, op.Pad) and operator.value == 0:
            return self._emit(node, operator, [x], x.quantization)
        if x and isinstance(operator, op.Clip) and operator.clamp == op.Clamp(0):
            return self._emit(node, operator, [x], x.quantization)
        chain = followers(self._graph, result)
        if not (chain and isinstance(chain[-1].operator, op.Convert) and chain[-1].output.quantization):
            return None
        return self._layer(node, x, _signed(chain[-1].output))

    def _layer(self, node: Node, x: Tensor | None, target: Quantization) -> Tensor | None:
        match operator := node.operator:
            case op.Conv() | op.Dense() if x and (bias := _integer_bias(x, node.inputs[1], node.inputs[2], target)):
                return self._emit(node, operator, [x, node.inputs[1], bias], target)
            case op.Binary(function="add" | "sub" | "mul"):
                a, b = (_as_int8(t) if t.is_constant else self._twin(node, t) for t in node.inputs)
                return self._emit(node, operator, [a, b], target) if a and b else None
            case op.Concat():
                twins = [t if t.is_constant else self._twin(node, t) for t in node.inputs]
                if all(twins):
                    return self._emit(node, operator, [self._requantized(node, t, target) for t in twins if t], target)
            case op.AveragePool() if x and x.quantization != target and _is_global(operator, x):
                # A Mean rounds once, to the result's own scale.
                return self._emit(node, op.Mean((1, 2)), [x], target)
            case op.AveragePool() if x:
                return self._emit(node, operator, [x], x.quantization)
            case op.Mean() if x:
                return self._emit(node, operator, [x], target)
            case op.Softmax(logarithm=False) if x:
                return self._emit(node, operator, [x], softmax_quantization(operator))
            case op.Unary() | op.Clip() if x:
                return self._emit(node, op.Lookup(), [x, _table(node, x, target)], target)
        return None


def _is_global(pool: op.AveragePool, x: Tensor) -> bool:
    return pool.window == op.Window(pool.window.size, pool.window.stride) and (
        pool.window.size == x.shape[1:3] and pool.clamp == op.NO_CLAMP
    )


def _integer_bias(x: Tensor, weights: Tensor, bias: Tensor, target: Quantization) -> Tensor | None:
    """None where the layer has float weights, or scales with which its sums could overflow."""
    if not weights.quantization:
        return None
    scales = x.scale * np.array(weights.quantization.scales)
    steps = np.rint(bias.value / scales)
    if not (np.abs(steps).max() < _LARGEST_BIAS and scales.max() < _LARGEST_MULTIPLIER * target.scale):
        return None
    return Tensor.constant(bias.name, steps.astype(np.int32), Quantization(tuple(scales.astype(np.float32).tolist())))


def _as_int8(constant: Tensor) -> Tensor | None:
    """The finest int8 form that holds a float constant exactly, as there is for one that the file had quantized."""
    values = np.unique(np.append(constant.value, 0)).astype(float)
    if len(values) > 256 or not np.isfinite(values).all():
        return None
    for intervals in range(255, 0, -1):
        scale = float(np.float32((np.ptp(values) or 1) / intervals))
        if scale and np.abs(values / scale - np.rint(values / scale)).max() < 1e-3:
            like = Tensor(
                constant.name, constant.shape, DType.INT8, Quantization((scale,), -128 - round(values[0] / scale))
            )
            return replace(like, data=to_stored(constant.value, like))
    return None


def _table(node: Node, x: Tensor, target: Quantization) -> Tensor:
    every = Tensor(x.name, (256,), DType.FLOAT32)
    real = to_real(np.arange(-128, 128, dtype=np.int8), x)
    with np.errstate(all="ignore"):
        (values,) = evaluate(replace(node, inputs=(every,), outputs=(every,)), [real])
    return Tensor.constant(
        node.name, to_stored(np.nan_to_num(values), replace(every, dtype=DType.INT8, quantization=target))
    )
