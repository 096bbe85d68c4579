"""Prints the tables of docs/performance.md: cycles, flash and RAM of each model on each emulated core.

    python benchmarks/cortex_m.py MODELS [--cpu cortex-m4] [--optimize ram]

MODELS is a folder of .tflite and .onnx files, or one such file. A model is quantized with NAME.calib.npz if that lies
beside it, and otherwise kept as it is. One that the device computes wrongly gets no figures.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

BOARDS = {
    "cortex-m4": "mps2-an386",
    "cortex-m33": "mps2-an505",
    "cortex-m55": "mps3-an547",
    "cortex-m0plus": "rpi_pico",
}
COLUMNS = ("Model", "MACs", "Estimated cycles", "Instructions", "Flash", "Arena", "Stack bound")


class CommandError(Exception):
    pass


def mcugen(*arguments: object) -> Any:
    done = subprocess.run(["mcugen", *map(str, arguments), "--json"], capture_output=True, text=True)
    result = json.loads(done.stdout)
    if not result["ok"]:
        raise CommandError(result["error"]["message"].splitlines()[0])
    return result


def measure(model: Path, board: str, goal: str) -> list[int | None]:
    calibration = model.with_suffix(".calib.npz")
    quantization = ("--calibration", calibration) if calibration.exists() else ("--quantize", "none")
    with tempfile.TemporaryDirectory() as folder:
        project = Path(folder) / "project"
        mcugen("new", model, "--board", board, "--optimize", goal, *quantization, "-o", project)
        (sizes,) = mcugen("verify", project, "--emulate")["models"]
        time = mcugen("bench", project, "--emulate")
    counts = [time[key] for key in ("macs", "estimated_cycles", "instructions")]
    return counts + [sizes[key] for key in ("flash_bytes", "arena_bytes", "stack_bytes")]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", type=Path)
    parser.add_argument("--cpu", choices=BOARDS, action="append", help="may repeat; default: all")
    parser.add_argument("--optimize", choices=("speed", "ram", "flash"), default="speed")
    arguments = parser.parse_args()
    paths = sorted(arguments.models.iterdir()) if arguments.models.is_dir() else [arguments.models]
    models = [path for path in paths if path.suffix in (".tflite", ".onnx")]
    if not models:
        parser.error(f"{arguments.models} has no .tflite or .onnx file")
    failures = 0
    for cpu in arguments.cpu or BOARDS:
        print(f"\n{cpu}\n\n| {' | '.join(COLUMNS)} |\n|---|{'--:|' * (len(COLUMNS) - 1)}")
        for model in models:
            try:
                figures = measure(model, BOARDS[cpu], arguments.optimize)
                cells = ["-" if figure is None else f"{figure:,}" for figure in figures]
            except CommandError as error:
                cells, failures = [str(error)], failures + 1
            print(f"| {model.name} | {' | '.join(cells)} |", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
