"""The bodies of operators that ONNX, or the model itself, defines in terms of others."""

from collections.abc import Iterable, Mapping

import onnx

from mcugen.frontend.onnx.call import Call
from mcugen.frontend.onnx.regions import input_types


def has_body(schema: onnx.defs.OpSchema | None) -> bool:
    return bool(schema and (schema.has_function or schema.has_context_dependent_function))  # type: ignore[attr-defined]


def standard_body(call: Call) -> onnx.FunctionProto | None:
    schema = call.schema
    assert schema
    if versions := schema.context_dependent_function_opset_versions:  # type: ignore[attr-defined]
        types = [proto.SerializeToString() for proto in input_types(call)]
        build = schema.get_context_dependent_function_with_opset_version  # type: ignore[attr-defined]
        body = build(min(versions), call.node.SerializeToString(), types)
    else:
        body = schema.get_function_with_opset_version(min(schema.function_opset_versions))  # type: ignore[attr-defined]
    return onnx.FunctionProto.FromString(body) if body else None


def bound_nodes(function: onnx.FunctionProto, call: Call) -> list[onnx.NodeProto]:
    """The function's nodes, with the caller's attributes in place of the references to them."""
    defaults = {name: entry.default_value for name, entry in call.schema.attributes.items()} if call.schema else {}
    given = {attribute.name: attribute for attribute in (*function.attribute_proto, *call.node.attribute)}
    copy = onnx.GraphProto(node=function.node)
    _bind(copy.node, {name: proto for name, proto in (defaults | given).items() if proto.type})
    return list(copy.node)


def _bind(nodes: Iterable[onnx.NodeProto], values: Mapping[str, onnx.AttributeProto]) -> None:
    for node in nodes:
        for index, attribute in reversed(list(enumerate(node.attribute))):
            name, reference = attribute.name, attribute.ref_attr_name
            if not reference:
                _bind(attribute.g.node, values)
            elif reference in values:
                attribute.CopyFrom(values[reference])
                attribute.name = name
            else:
                del node.attribute[index]
