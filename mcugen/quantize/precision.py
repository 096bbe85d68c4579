"""Which arithmetic each layer gets."""

from collections.abc import Collection, Mapping
from enum import IntEnum

from mcugen.graph import DType, Graph, Node, Tensor, operators
from mcugen.quantize.groups import keeps_quantization, linked_groups, only_chooses, readers, variables, writers


class Precision(IntEnum):
    """In rising order of accuracy and cost."""

    INT8 = 0
    INT16 = 1
    WEIGHTS = 2
    FLOAT32 = 3

    @property
    def label(self) -> str:
        return self.name.lower()

    @property
    def dtype(self) -> DType:
        """Of the activations."""
        return {Precision.INT8: DType.INT8, Precision.INT16: DType.INT16}.get(self, DType.FLOAT32)


Plan = Mapping[Node, Precision]
"""A node that only chooses among values is left out, and follows its neighbours."""


def has_weights(node: Node) -> bool:
    return isinstance(node.operator, operators.Conv | operators.Dense)


def precision_of(node: Node) -> Precision:
    """Of a node in a finished graph, where integers without a scale count as float does: they are exact."""
    quantized = [tensor.dtype for tensor in variables(node) if tensor.quantization]
    if quantized:
        return Precision.INT16 if DType.INT16 in quantized else Precision.INT8
    return Precision.WEIGHTS if any(tensor.quantization for tensor in node.inputs) else Precision.FLOAT32


def at_least(node: Node, wanted: Precision) -> Precision:
    """The lowest precision from `wanted` up that has a kernel for `node`."""
    return next(precision for precision in Precision if precision >= wanted and _has_kernel(node, precision))


def _has_kernel(node: Node, precision: Precision) -> bool:
    if precision is Precision.FLOAT32:
        return True
    if any(tensor.dtype is not DType.FLOAT32 for tensor in (*node.inputs, *node.outputs)):
        return False
    if isinstance(node.operator, operators.Recurrent):
        return precision is Precision.WEIGHTS
    if precision is Precision.WEIGHTS or has_weights(node):
        return has_weights(node)
    match node.operator:
        case operators.Binary(function=function):
            return function in ("add", "sub", "mul", "max", "min") or (function, precision) == ("prelu", Precision.INT8)
        case operators.Unary() | operators.Softmax(logarithm=True) | operators.MatMul():
            return precision is Precision.INT8
    return keeps_quantization(node) or isinstance(node.operator, operators.Mean | operators.Softmax)


def plan(graph: Graph, base: Precision, kept: Collection[Node], calibrated: Collection[Tensor]) -> Plan:
    """`base` wherever there is a kernel for it and a range for each tensor, but for the layers `kept` in float."""
    chosen = {}
    for node in graph.nodes:
        has_ranges = base >= Precision.WEIGHTS or all(tensor in calibrated for tensor in variables(node))
        lowest = at_least(node, base if has_ranges else Precision.WEIGHTS)
        chosen[node] = Precision.FLOAT32 if node in kept else lowest
    for node in _islands(graph, chosen):
        chosen[node] = Precision.FLOAT32
    return {node: level for node, level in chosen.items() if not only_chooses(node) or node in kept}


def _islands(graph: Graph, chosen: Plan) -> list[Node]:
    """Integer nodes amid float ones, without weights among them: they would cost more in conversions than they save."""

    def is_integer(node: Node) -> bool:
        return chosen[node] <= Precision.INT16

    found = []
    for group in linked_groups(graph, is_integer):
        before, after = writers(graph, group), readers(graph, group)
        inside = [node for node in (*before, *after) if is_integer(node)]
        if not all(map(is_integer, before)) and not any(map(has_weights, inside)):
            found += inside
    return found
