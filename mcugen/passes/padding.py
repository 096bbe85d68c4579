"""Fuses a Pad with zeros into the Conv or AveragePool after it, also across a change of layout."""

from dataclasses import replace

from mcugen.graph import Graph, Node
from mcugen.graph.operators import AveragePool, Conv, Pad, Pair, Reshape, Transpose
from mcugen.passes.rewriting import keeps_meaning, reshape_node

_NONE = (0, 0)


def fuse_padding(graph: Graph) -> Graph:
    replacements: dict[Node, list[Node]] = {}
    for node in graph.nodes:
        if isinstance(node.operator, Pad) and node.operator.value == 0 and keeps_meaning(node):
            replacements |= _fused(graph, node, node.operator.widths)
    return replace(graph, nodes=tuple(new for node in graph.nodes for new in replacements.get(node, [node])))


def _fused(graph: Graph, pad: Node, widths: tuple[Pair, ...]) -> dict[Node, list[Node]]:
    replacements: dict[Node, list[Node]] = {pad: []}
    bare, padded = pad.inputs[0], pad.output
    while (node := graph.sole_consumer(padded)) and isinstance(node.operator, Transpose | Reshape):
        moved = _moved_widths(node, widths)
        if moved is None or not keeps_meaning(node):
            return {}
        widths, padded = moved, node.output
        result = replace(padded, shape=tuple(size - sum(pair) for size, pair in zip(padded.shape, widths, strict=True)))
        is_reshape = isinstance(node.operator, Reshape)
        replacements[node] = [
            reshape_node(bare, result) if is_reshape else Node(node.name, node.operator, (bare,), (result,))
        ]
        bare = result
    if not (node and isinstance(layer := node.operator, Conv | AveragePool) and widths[0] == widths[3] == _NONE):
        return {}
    old = layer.window.padding
    if isinstance(layer, AveragePool):
        if not layer.counts_padding and old != (_NONE, _NONE):
            return {}
        layer = replace(layer, counts_padding=True)
    rows, columns = ((old[axis][0] + widths[axis + 1][0], old[axis][1] + widths[axis + 1][1]) for axis in (0, 1))
    layer = replace(layer, window=replace(layer.window, padding=(rows, columns)))
    return replacements | {node: [replace(node, operator=layer, inputs=(bare, *node.inputs[1:]))]}


def _moved_widths(node: Node, widths: tuple[Pair, ...]) -> tuple[Pair, ...] | None:
    if isinstance(node.operator, Transpose):
        return tuple(widths[axis] for axis in node.operator.permutation)
    long_axes = [(size, pair) for size, pair in zip(node.inputs[0].shape, widths, strict=True) if size > 1]
    if [size for size, _ in long_axes] != [size for size in node.output.shape if size > 1]:
        return None
    pairs = (pair for _, pair in long_axes)
    return tuple(next(pairs) if size > 1 else _NONE for size in node.output.shape)
