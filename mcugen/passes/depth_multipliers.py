"""Splits a depthwise convolution that makes several channels of each into a copy and a plain depthwise one.

Needs: nothing. Ensures: the same results. The copy costs RAM, but kernels take a few channels at a time much faster
than a few groups.
"""

from dataclasses import replace

import numpy as np

from mcugen.graph import Graph, Node, Tensor
from mcugen.graph.operators import Conv, Take


def split_depth_multipliers(graph: Graph) -> Graph:
    return replace(graph, nodes=tuple(part for node in graph.nodes for part in _split(node)))


def _split(node: Node) -> list[Node]:
    conv = node.operator
    if not (isinstance(conv, Conv) and 1 < conv.groups == node.inputs[0].shape[3] < node.output.shape[3]):
        return [node]
    x, *parameters = node.inputs
    channels = node.output.shape[3]
    indices = Tensor.constant("sources", np.arange(channels, dtype=np.int32) // (channels // conv.groups))
    repeated = Tensor(x.name, (*x.shape[:3], channels), x.dtype, x.quantization)
    return [
        Node(f"{node.name}/repeat", Take(3), (x, indices), (repeated,)),
        Node(node.name, replace(conv, groups=channels), (repeated, *parameters), node.outputs),
    ]
