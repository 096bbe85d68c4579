"""`mcugen compile`"""

from pathlib import Path
from typing import Any

import click
from rich.console import Group

from mcugen.cli.limit_options import memory_limits
from mcugen.cli.model_options import model_options
from mcugen.cli.output import finish, json_option, warn
from mcugen.cli.progress import progress_bars
from mcugen.project.model_options import ModelOptions
from mcugen.report.compile import model_json, model_text
from mcugen.targets.boards import find_target
from mcugen.workflows.compile_folder import compile_to_folder
from mcugen.workflows.fit import MemoryLimits, goal_notes


@click.command("compile")
@click.argument("model", type=click.Path(path_type=Path))
@click.option("--target", required=True, metavar="T", help="A board, or a CPU such as cortex-m4, host or portable.")
@click.option("-o", "--output", required=True, type=click.Path(path_type=Path), metavar="OUT", help="The folder.")
@model_options
@memory_limits
@json_option
def command(model: Path, target: str, output: Path, given: dict[str, Any], limits: MemoryLimits, as_json: bool) -> None:
    """Compile MODEL to a folder of C with a CMake target, for an application that exists already."""
    found = find_target(target)
    with progress_bars() as progress:
        compiled = compile_to_folder(model, ModelOptions(**given), found, output, limits, progress)
    for warning in (*compiled.model.summary.warnings, *goal_notes([compiled])):
        warn(warning)
    name = compiled.model.name
    text = Group(model_text(compiled), f"\nWrote {output}: include {name}.h, and link the CMake target mcugen::{name}.")
    finish(text, {"folder": str(output), **model_json(compiled)}, as_json=as_json)
