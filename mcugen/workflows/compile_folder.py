"""`mcugen compile`: a model folder without a project."""

from pathlib import Path

from mcugen.project import model_folder
from mcugen.project.model import CompiledModel, Model
from mcugen.project.model_options import ModelOptions
from mcugen.quantize.progress import SILENT, Progress
from mcugen.targets.board import Board
from mcugen.targets.cpus import Cpu
from mcugen.workflows.compile import prepare
from mcugen.workflows.fit import MemoryLimits, generate_for_board, generate_within


def compile_to_folder(
    path: Path,
    options: ModelOptions,
    target: Board | Cpu,
    folder: Path,
    limits: MemoryLimits,
    progress: Progress = SILENT,
) -> CompiledModel:
    model_folder.check_writable(folder)
    compiled = generate_for(prepare(path, options, progress), target, limits)
    model_folder.write(compiled, folder)
    return compiled


def generate_for(model: Model, target: Board | Cpu, limits: MemoryLimits) -> CompiledModel:
    """A board also holds the model to its memory."""
    if isinstance(target, Cpu):
        return generate_within(model, target, limits)
    return generate_for_board([model], target, target.platforms[0], limits)[0]
