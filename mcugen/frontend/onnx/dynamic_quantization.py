"""Dynamically quantized layers become layers with int8 weights and float activations.

The file quantizes each input to the range that it happens to have. That saves nothing on a microcontroller, so the
result here is the one that the file approximates.
"""

import onnx
from onnx import helper

from mcugen.frontend.onnx.file import keep_needed_nodes

_FLOAT_TWINS = {"MatMulInteger": ("MatMul", -1), "ConvInteger": ("Conv", 0)}


def use_float_activations(model: onnx.ModelProto) -> None:
    """Rewrites Mul(Cast(Integer(q, w, q_zero, w_zero)), Mul(q_scale, w_scale)), where q comes from a float."""
    graph = model.graph
    producers = {name: node for node in graph.node for name in node.output}
    weights = {tensor.name: tensor for tensor in graph.initializer}

    def made_by(name: str, inputs: int, *op_types: str) -> onnx.NodeProto | None:
        node = producers.get(name)
        return node if node and node.op_type in op_types and len(node.input) == inputs else None

    added = []
    for node in (node for node in graph.node if node.op_type == "Mul" and len(node.input) == 2):
        cast, scales = made_by(node.input[0], 1, "Cast"), made_by(node.input[1], 2, "Mul")
        layer = made_by(cast.input[0], 4, *_FLOAT_TWINS) if cast else None
        source = made_by(layer.input[0], 1, "DynamicQuantizeLinear") if layer else None
        if not (
            scales and layer and source and list(source.output) == [layer.input[0], scales.input[0], layer.input[2]]
        ):
            continue
        op_type, axis = _FLOAT_TWINS[layer.op_type]
        scale, real = weights.get(scales.input[1]), f"{node.output[0]}/real_weights"
        if scale is None or len(scale.dims) > 1 or real in producers:
            continue
        added.append(
            helper.make_node("DequantizeLinear", [layer.input[1], scale.name, layer.input[3]], [real], axis=axis)
        )
        twin = helper.make_node(op_type, [source.input[0], real], node.output, layer.name)
        twin.attribute.extend(layer.attribute)
        node.CopyFrom(twin)
    if added:
        graph.node.extend(added)
        keep_needed_nodes(graph)
