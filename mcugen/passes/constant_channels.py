"""Removes the channels of an integer graph that never change, or that nothing reads.

Needs: a layer that mixes channels, any layers that keep them apart, and another that mixes them, with no branch.
Ensures: the same results, bit for bit. What a removed channel added to a sum is now part of that sum's bias.
"""

from dataclasses import replace

import numpy as np

from mcugen.graph import Array, DType, Graph, Node, Tensor
from mcugen.graph.fixed_point import channel_multipliers
from mcugen.graph.operators import AveragePool, Clip, Conv, Dense, Lookup, MaxPool, Mean, Reshape
from mcugen.reference import evaluate

_MOST_SWEEPS = 4


def remove_constant_channels(graph: Graph, multiple: int = 1) -> Graph:
    """Keeps a multiple of `multiple` channels, which suits kernels that take several at a time."""
    position = {node: index for index, node in enumerate(graph.nodes)}
    chains = [[position[node] for node in chain] for start in graph.nodes if (chain := _chain_from(graph, start))]
    nodes = list(graph.nodes)
    # Constants spread forward, and unread channels backward.
    for sweep in range(_MOST_SWEEPS):
        narrowed = [_narrow(nodes, chain, multiple) for chain in (chains[::-1] if sweep % 2 else chains)]
        if not any(narrowed):
            break
    return replace(graph, nodes=tuple(nodes))


def _mixes_channels(node: Node) -> bool:
    mixes = isinstance(node.operator, Dense) or (isinstance(node.operator, Conv) and node.operator.groups == 1)
    return mixes and node.inputs[0].dtype == node.output.dtype == DType.INT8


def _keeps_channels_apart(node: Node) -> bool:
    x, operator = node.inputs[0], node.operator
    if len(node.outputs) > 1 or node.output.dtype != DType.INT8 or node.output.shape[-1:] != x.shape[-1:]:
        return False
    if isinstance(operator, Conv):
        return operator.groups == x.shape[-1]
    if isinstance(operator, Mean):
        return len(x.shape) - 1 not in operator.axes
    return isinstance(operator, AveragePool | MaxPool | Clip | Lookup | Reshape)


def _chain_from(graph: Graph, start: Node) -> list[Node] | None:
    if not _mixes_channels(start):
        return None
    chain = [start]
    while (node := graph.sole_consumer(chain[-1].output)) and node.inputs[0] is chain[-1].output:
        chain.append(node)
        if _mixes_channels(node):
            return chain
        if not _keeps_channels_apart(node):
            break
    return None


def _narrow(nodes: list[Node], positions: list[int], multiple: int) -> bool:
    *makers, reader = (nodes[index] for index in positions)
    weights = reader.inputs[1].value.astype(np.int64)
    weights = weights.reshape(len(weights), -1, weights.shape[-1])
    is_known, steps = _known_steps(makers, reader)
    spare = np.flatnonzero(is_known | ~weights.any(axis=(0, 1)))
    count = len(steps)
    kept_count = -(-max(count - len(spare), 1) // multiple) * multiple
    removed = spare[: max(count - kept_count, 0)]
    bias = reader.inputs[2].value + weights[:, :, removed].sum(axis=1) @ steps[removed]
    if not len(removed) or np.abs(bias).max() >= 2**31:
        return False
    kept = np.setdiff1d(np.arange(count), removed)
    x = makers[0].inputs[0]
    for index, node in zip(positions, makers, strict=False):
        nodes[index] = _with_outputs(node, x, kept)
        x = nodes[index].output
    thinned = Tensor.constant(reader.inputs[1].name, reader.inputs[1].value[..., kept], reader.inputs[1].quantization)
    nodes[positions[-1]] = replace(reader, inputs=(x, thinned, replace(reader.inputs[2], data=bias.astype(np.int32))))
    return True


def _known_steps(makers: list[Node], reader: Node) -> tuple[Array, Array]:
    """Which channels look the same to `reader` at every place and for every input, and their steps from real zero."""
    x = reader.inputs[0]
    ignores_input = np.any([_ignores_input(node) for node in makers if isinstance(node.operator, Conv | Dense)], axis=0)
    if not ignores_input.any():
        return ignores_input, np.zeros(x.shape[-1], np.int64)
    values: Array = np.zeros(makers[0].inputs[0].shape, np.int8)
    for node in makers:
        (values,) = evaluate(node, [values, *(tensor.value for tensor in node.inputs[1:])])
    steps = values.reshape(-1, x.shape[-1]).astype(np.int64) - x.zero_point
    is_padded = isinstance(reader.operator, Conv) and np.any(reader.operator.window.padding)
    return ignores_input & (steps == (0 if is_padded else steps[0])).all(axis=0), steps[0]


def _ignores_input(node: Node) -> Array:
    """The channels whose least and greatest possible sum give the same output."""
    assert isinstance(node.operator, Conv | Dense)
    x, weights, bias = node.inputs
    rows = weights.value.reshape(weights.shape[0], -1).astype(np.int64)
    products = np.stack([(limit - x.zero_point) * rows for limit in x.dtype.limits])
    extremes = bias.value + np.stack([products.min(axis=0).sum(axis=1), products.max(axis=0).sum(axis=1)])
    no_weights = Tensor.constant("", np.zeros((len(rows), 1), np.int8), weights.quantization)
    inputs = (replace(x, shape=(1, 1)), no_weights, bias)
    bias_alone = Node("", Dense(node.operator.clamp), inputs, (replace(node.output, shape=(1, len(rows))),))
    least, greatest = (
        evaluate(bias_alone, [np.zeros((1, 1), np.int8), no_weights.value, sums.astype(np.int32)])[0][0]
        for sums in extremes
    )
    # A multiplier above one shifts a sum left first, which may wrap around.
    is_monotonic = (
        np.abs(extremes).max(axis=0) << np.array([max(each.exponent, 0) for each in channel_multipliers(node)]) < 2**31
    )
    same: Array = (least == greatest) & is_monotonic
    return same


def _with_outputs(node: Node, x: Tensor, kept: Array) -> Node:
    operator, parameters = node.operator, node.inputs[1:]
    if isinstance(operator, Conv | Dense):
        parameters = tuple(_rows(tensor, kept) for tensor in parameters)
    if isinstance(operator, Conv) and operator.groups > 1:
        operator = replace(operator, groups=len(kept))
    output = replace(node.output, shape=(*node.output.shape[:-1], len(kept)))
    return Node(node.name, operator, (x, *parameters), (output,))


def _rows(tensor: Tensor, kept: Array) -> Tensor:
    quantization = tensor.quantization
    if quantization and len(quantization.scales) > 1:
        quantization = replace(quantization, scales=tuple(quantization.scales[index] for index in kept))
    return Tensor.constant(tensor.name, tensor.value[kept], quantization)
