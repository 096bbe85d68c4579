"""Gives scikit-learn's classifiers outputs that C can hold: a tensor for ZipMap's dictionaries, numbers for strings.

A class that had a name gets its position among the model's classes.
"""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

_NUMBERED_LABELS = {
    "LinearClassifier": "classlabels_ints",
    "SVMClassifier": "classlabels_ints",
    "TreeEnsembleClassifier": "classlabels_int64s",
}


def make_outputs_plain(graph: onnx.GraphProto) -> None:
    nodes = [node for node in graph.node if node.domain == "ai.onnx.ml"]
    if not nodes:
        return
    for node in nodes:
        if node.op_type == "ZipMap":
            node.op_type, node.domain = "Identity", ""
            del node.attribute[:]
        for attribute in node.attribute:
            if attribute.name == "classlabels_strings" and attribute.strings and node.op_type in _NUMBERED_LABELS:
                positions = range(len(attribute.strings))
                attribute.CopyFrom(helper.make_attribute(_NUMBERED_LABELS[node.op_type], positions))
    tables = {name for node in nodes if node.op_type == "ArrayFeatureExtractor" for name in node.input[:1]}
    for tensor in graph.initializer:
        if tensor.name in tables and tensor.data_type == TensorProto.STRING:
            tensor.CopyFrom(numpy_helper.from_array(np.arange(len(tensor.string_data), dtype=np.int64), tensor.name))
    for attribute in (attribute for node in graph.node if node.op_type == "Cast" for attribute in node.attribute):
        if attribute.name == "to" and attribute.i == TensorProto.STRING:
            attribute.i = TensorProto.INT64
    for output in graph.output:
        if not output.type.HasField("tensor_type") or output.type.tensor_type.elem_type == TensorProto.STRING:
            output.ClearField("type")
