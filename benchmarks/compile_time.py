"""Prints how long `mcugen new` takes: for the given models, and for generated ones of more and more layers.

python benchmarks/compile_time.py [MODEL ...]
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

LAYER_COUNTS = (30, 100, 300)
CHANNELS = 32
RUNS = 3


def separable_network(layers: int) -> onnx.ModelProto:
    """Depthwise and pointwise layers by turns, as in MobileNet."""
    rng = np.random.default_rng(0)
    nodes, weights = [], []
    for index in range(layers):
        groups, side = (1, 1) if index % 2 else (CHANNELS, 3)
        shape = (CHANNELS, CHANNELS // groups, side, side)
        values = rng.standard_normal(shape) / np.sqrt(np.prod(shape[1:]))
        weights.append(numpy_helper.from_array(values.astype("float32"), f"w{index}"))
        nodes += [
            helper.make_node("Conv", [f"x{index}", f"w{index}"], [f"y{index}"], group=groups, pads=[side // 2] * 4),
            helper.make_node("Relu", [f"y{index}"], [f"x{index + 1}"]),
        ]
    first, last = (
        helper.make_tensor_value_info(f"x{index}", onnx.TensorProto.FLOAT, (1, CHANNELS, 12, 12))
        for index in (0, layers)
    )
    graph = helper.make_graph(nodes, "separable", [first], [last], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)


def seconds(model: Path, *options: str) -> float:
    """The least of a few runs, from the start of the process to its end."""
    times = []
    for _ in range(RUNS):
        with tempfile.TemporaryDirectory() as folder:
            start = time.perf_counter()
            command = ["mcugen", "new", str(model), "--board", "mps2-an386", "-o", f"{folder}/project", *options]
            subprocess.run(command, check=True, capture_output=True)
            times.append(time.perf_counter() - start)
    return min(times)


def main() -> None:
    print("| Model | Seconds |\n|---|--:|")
    for model in map(Path, sys.argv[1:]):
        print(f"| {model.name} | {seconds(model):.1f} |", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        for layers in LAYER_COUNTS:
            model = Path(folder) / "separable.onnx"
            onnx.save(separable_network(layers), model)
            print(f"| {layers} layers, to int8 | {seconds(model, '--input-range=-1,1'):.1f} |", flush=True)


if __name__ == "__main__":
    main()
