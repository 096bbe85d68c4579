"""`mcugen compile`: a model folder without a project."""

from mcugen.project.model import CompiledModel, Model
from mcugen.targets.board import Board
from mcugen.targets.cpus import Cpu
from mcugen.workflows.fit import MemoryLimits, generate_for_board, generate_within


def generate_for(model: Model, target: Board | Cpu, limits: MemoryLimits) -> CompiledModel:
    """A board also holds the model to its memory."""
    if isinstance(target, Cpu):
        return generate_within(model, target, limits)
    return generate_for_board([model], target, target.platforms[0], limits)[0]
