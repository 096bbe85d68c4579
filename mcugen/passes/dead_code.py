"""Removes the nodes that no result depends on."""

from dataclasses import replace

from mcugen.graph import Graph


def remove_dead_code(graph: Graph) -> Graph:
    needed = set(graph.results)
    kept = []
    for node in reversed(graph.nodes):
        if not needed.isdisjoint(node.outputs):
            needed.update(node.inputs)
            kept.append(node)
    return replace(graph, nodes=tuple(reversed(kept)))
