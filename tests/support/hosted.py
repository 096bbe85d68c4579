"""Small ONNX models, and the ways to run a library that was built for another machine."""

import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper


def _needs(package, is_there, *programs):
    missing = [program for program in programs if not shutil.which(program)] + [package] * (not is_there)
    return pytest.mark.skipif(bool(missing), reason=f"needs {', '.join(missing)}")


AARCH64_ROOT = Path("/usr/aarch64-linux-gnu")
needs_wasm = _needs("wasi-libc", Path("/usr/lib/wasm32-wasi/libc.a").exists(), "clang", "wasm-ld", "llvm-ar", "node")
needs_aarch64 = _needs(
    "libc6-dev-arm64-cross", (AARCH64_ROOT / "lib/libc.a").exists(), "aarch64-linux-gnu-gcc", "qemu-aarch64"
)


def model_of(nodes, inputs, outputs, **constants):
    """`inputs` and `outputs` map names to shapes of floats, or to (type, shape)."""

    def declared(tensors):
        typed = {name: kind if isinstance(kind, tuple) else (TensorProto.FLOAT, kind) for name, kind in tensors.items()}
        return [helper.make_tensor_value_info(name, *kind) for name, kind in typed.items()]

    weights = [numpy_helper.from_array(value, name) for name, value in constants.items()]
    graph = helper.make_graph(nodes, "net", declared(inputs), declared(outputs), weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def small_cnn(seed=0):
    """Convolution, depthwise, pointwise, addition, pool, dense and softmax, with both logits and scores as outputs."""
    rng = np.random.default_rng(seed)

    def weights(*shape):
        return (rng.standard_normal(shape) / np.sqrt(np.prod(shape[1:]))).astype("float32")

    node = helper.make_node
    nodes = [
        node("Conv", ["x", "w1", "b1"], ["c1"], pads=[1, 1, 1, 1]),
        node("Relu", ["c1"], ["r1"]),
        node("Conv", ["r1", "w2"], ["c2"], pads=[1, 1, 1, 1], group=20),
        node("Conv", ["c2", "w3"], ["c3"]),
        node("Add", ["c3", "r1"], ["sum"]),
        node("MaxPool", ["sum"], ["pooled"], kernel_shape=[2, 2], strides=[2, 2]),
        node("Flatten", ["pooled"], ["flat"]),
        node("Gemm", ["flat", "w4"], ["logits"], transB=1),
        node("Softmax", ["logits"], ["scores"]),
    ]
    constants = {"w1": (20, 3, 3, 3), "b1": (20,), "w2": (20, 1, 3, 3), "w3": (20, 20, 1, 1), "w4": (10, 180)}
    shapes = {"x": [1, 3, 6, 7]}, {"logits": [1, 10], "scores": [1, 10]}
    return model_of(nodes, *shapes, **{name: weights(*shape) for name, shape in constants.items()})


def cnn_samples(count, seed=1):
    return np.random.default_rng(seed).uniform(-1, 1, (count, 1, 3, 6, 7)).astype("float32")


def running_sum():
    """With the state `total=next`, `y` is twice the sum of all that `x` has been."""
    nodes = [helper.make_node("Add", ["x", "total"], ["next"]), helper.make_node("Add", ["next", "next"], ["y"])]
    return model_of(nodes, {"x": [1, 3], "total": [1, 3]}, {"y": [1, 3], "next": [1, 3]})


def saved(model, path):
    onnx.save(model, path)
    return path
