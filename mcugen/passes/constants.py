"""Computes now what depends on constants alone. A result that is constant is still copied into place by a node."""

from dataclasses import replace

from mcugen.graph import Graph, Tensor
from mcugen.passes.rewriting import copy_node
from mcugen.reference import evaluate


def fold_constants(graph: Graph) -> Graph:
    results = set(graph.results)
    folded: dict[Tensor, Tensor] = {}
    nodes = []
    for node in graph.nodes:
        node = replace(node, inputs=tuple(folded.get(tensor, tensor) for tensor in node.inputs))
        if not all(tensor.is_constant for tensor in node.inputs):
            nodes.append(node)
            continue
        for tensor, value in zip(node.outputs, evaluate(node, [x.value for x in node.inputs]), strict=True):
            folded[tensor] = replace(tensor, data=value)
            if tensor in results:
                nodes.append(copy_node(folded[tensor], tensor))
    return replace(graph, nodes=tuple(nodes))
