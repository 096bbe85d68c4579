"""Small ONNX models, written in ONNX's text syntax, and their comparison with onnxruntime."""

from collections import Counter

import numpy as np
import onnx

from mcugen import frontend
from mcugen.quantize.metrics import sqnr_db
from mcugen.reference import Interpreter
from tests.support.c_library import random_samples, run_on_host


def build(inputs, body, outputs="y", *, opset=17, functions="", **weights):
    """A weight is an array, or a tuple for random floats of that shape. An output is `name` or `type name`."""
    domains = f'"" : {opset}, "ai.onnx.ml" : 3, "com.microsoft" : 1, "local" : 1'
    results = [each.split() if " " in each else ["float", each] for each in outputs.split(", ")]
    declared = ", ".join(f"{kind}[] {name}" for kind, name in results)
    text = f"<ir_version: 10, opset_import: [{domains}]> model ({inputs}) => ({declared}) {{ {body} }} {functions}"
    model = onnx.parser.parse_model(text)
    rng = np.random.default_rng(1)
    for name, value in weights.items():
        array = (rng.standard_normal(value) / 2).astype("f") if isinstance(value, tuple) else np.asarray(value)
        array = array.astype("f") if array.dtype == np.float64 else array
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return model


def save(folder, *arguments, **keywords):
    onnx.save(build(*arguments, **keywords), path := folder / "model.onnx")
    return path


def kinds(graph):
    """How many nodes there are of each operator. Reshapes cost nothing, and are left out."""
    return Counter(name for node in graph.nodes if (name := type(node.operator).__name__) != "Reshape")


def assert_matches_source(path, *, in_c=True, least_db=90, samples=None, **options):
    """Gives the graph. Without `in_c` it is run by the reference, which is quicker."""
    options = frontend.ImportOptions(**options)
    graph, runtime = frontend.load(path, options), frontend.source_runtime(path, options)
    assert runtime.name == "onnxruntime"
    samples = samples or random_samples(graph, 4)
    interpreter = Interpreter(graph)
    actual = run_on_host(graph, samples) if in_c else [interpreter.run(sample) for sample in samples]
    expected = [runtime.run(sample) for sample in samples]
    for want, got in zip(zip(*expected, strict=True), zip(*actual, strict=True), strict=True):
        assert (got[0].shape, got[0].dtype) == (want[0].shape, want[0].dtype)
        assert sqnr_db(np.stack(want), np.stack(got)) >= least_db
    return graph
