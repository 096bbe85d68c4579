"""Prints a table of one inference's time on this computer: mcugen's host library and WebAssembly, and onnxruntime.

    python benchmarks/host_speed.py FOLDER [WORD ...]

It takes each .onnx and .tflite file in FOLDER, or those with a WORD in their name, at the precision of the file.
Every runtime has one thread, and gets the same random input. Run it on a machine that does nothing else.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import onnxruntime

import mcugen

Inputs = list[npt.NDArray[Any]]

SECONDS = 1.0
WARM_UP_SECONDS = 0.5
NODE_PROGRAM = """
import { readFileSync } from "node:fs";
import { load } from "./net.mjs";
const model = await load();
const { values, spans } = JSON.parse(readFileSync(0));
const inputs = model.inputViews.map((view, index) =>
  view.constructor.from(values[index], view instanceof BigInt64Array ? BigInt : Number));
let times;
for (const seconds of spans) {
  times = [];
  for (const end = performance.now() + 1000 * seconds; times.length < 5 || performance.now() < end; ) {
    const start = performance.now();
    model.run(...inputs);
    times.push((performance.now() - start) / 1000);
  }
}
console.log(times.sort((a, b) => a - b)[times.length >> 1]);
"""


def median_seconds(run: Callable[[], object]) -> float:
    """Each figure is of the runtime's plain `run` call, with its copies of the inputs and outputs."""
    for seconds in (WARM_UP_SECONDS, SECONDS):
        times: list[float] = []
        end = time.perf_counter() + seconds
        while len(times) < 5 or time.perf_counter() < end:
            start = time.perf_counter()
            run()
            times.append(time.perf_counter() - start)
    return statistics.median(times)


def random_inputs(model: mcugen.Model) -> Inputs:
    """Integers without a scale may be indices, so they stay 0 or 1."""
    random = np.random.default_rng(0)
    return [
        np.asarray(
            random.random(x.shape) if x.dtype.kind == "f" else random.integers(0, 2 if x.scale == 1 else 128, x.shape),
            x.dtype,
        )
        for x in model.inputs
    ]


def wasm_seconds(path: Path, inputs: Inputs) -> float:
    given = json.dumps({"values": [x.ravel().tolist() for x in inputs], "spans": [WARM_UP_SECONDS, SECONDS]})
    with tempfile.TemporaryDirectory() as folder:
        mcugen.compile(path, "wasm32", quantize="none", name="net").save(folder)
        command = ["node", "--input-type=module", "-e", NODE_PROGRAM]
        return float(subprocess.check_output(command, input=given, cwd=folder, text=True))


def onnxruntime_seconds(path: Path, model: mcugen.Model, inputs: Inputs) -> float:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    feed = {x.name: values for x, values in zip(model.inputs, inputs, strict=True)}
    return median_seconds(lambda: session.run(None, feed))


def cell(path: Path, measure: Callable[[], float]) -> str:
    try:
        return f"{measure() * 1e3:.3g}"
    except Exception as error:  # A missing tool, or one of onnxruntime's many kinds.
        print(f"{path.name}: not measured: {error}", file=sys.stderr)
        return "not measured"


def row(path: Path) -> str:
    model = mcugen.compile(path, quantize="none")
    inputs = random_inputs(model)
    cells = [
        cell(path, lambda: median_seconds(lambda: model.run(*inputs))),
        cell(path, lambda: wasm_seconds(path, inputs)),
        cell(path, lambda: onnxruntime_seconds(path, model, inputs)) if path.suffix == ".onnx" else "reads no TFLite",
    ]
    return f"| {path.name} | {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("words", nargs="*", metavar="WORD")
    arguments = parser.parse_args()
    paths = sorted(path for kind in ("*.onnx", "*.tflite") for path in arguments.folder.glob(kind))
    paths = [path for path in paths if any(word in path.name for word in arguments.words or [""])]
    if not paths:
        parser.error(f"{arguments.folder} has no such .onnx or .tflite file")
    print(f"| Model | host, ms | wasm32 in Node, ms | onnxruntime {onnxruntime.__version__}, ms |\n|---|--:|--:|--:|")
    for path in paths:
        try:
            print(row(path), flush=True)
        except mcugen.McugenError as error:
            print(f"{path.name}: not measured: {error}", file=sys.stderr)


if __name__ == "__main__":
    main()
