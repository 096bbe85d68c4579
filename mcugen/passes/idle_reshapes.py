"""Removes a Reshape that only gives a result its name: the node before it writes that result itself."""

from dataclasses import replace

from mcugen.graph import Graph, Tensor
from mcugen.graph.operators import Reshape
from mcugen.passes.rewriting import keeps_meaning


def remove_idle_reshapes(graph: Graph) -> Graph:
    results = set(graph.results)
    renamed: dict[Tensor, Tensor] = {}
    kept = []
    for node in graph.nodes:
        is_idle = (
            isinstance(node.operator, Reshape) and node.inputs[0].shape == node.output.shape and keeps_meaning(node)
        )
        if is_idle and graph.producer(x := node.inputs[0]) and x not in results and x not in renamed:
            renamed[x] = node.output
            results.add(node.output)
        else:
            kept.append(node)

    def rename(tensors: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        return tuple(renamed.get(tensor, tensor) for tensor in tensors)

    nodes = tuple(replace(node, inputs=rename(node.inputs), outputs=rename(node.outputs)) for node in kept)
    return replace(graph, nodes=nodes)
