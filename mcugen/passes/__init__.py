"""Graph to graph, one pass a file. Each takes linear time and leaves integer results as they are, bit for bit."""

from mcugen.graph import Graph


def simplify(graph: Graph) -> Graph:
    return graph
