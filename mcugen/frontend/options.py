"""What the user says about a model beyond its file."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from mcugen.errors import InputError
from mcugen.graph import Shape

Format = Literal["onnx", "tflite"]


@dataclass(frozen=True)
class ImportOptions:
    input_shapes: tuple[tuple[str | None, Shape], ...] = ()
    """(input name, shape). Shapes without a name go, in order, to the inputs that no other entry names."""
    states: tuple[tuple[str, str], ...] = ()
    """(input name, output name): the output of one run is the input of the next."""
    format: Format | None = None
    """Recognised from the file's contents when None."""
    graph_passes: bool = True

    def shapes_by_input(self, names: Sequence[str]) -> dict[str, Shape]:
        named = {name: shape for name, shape in self.input_shapes if name is not None}
        unnamed = [shape for name, shape in self.input_shapes if name is None]
        others = [name for name in names if name not in named]
        hint = f"Write --input-shape NAME=SIZES once for each of: {quoted(names)}."
        if unknown := [name for name in named if name not in names]:
            raise InputError("unknown-input", f"The model has no input named {quoted(unknown)}.", hint)
        if len(named) + len(unnamed) != len(self.input_shapes) or len(unnamed) > len(others):
            raise InputError("bad-input-shape", "An input is given more than one shape.", hint)
        return named | dict(zip(others, unnamed, strict=False))


def quoted(names: Sequence[str]) -> str:
    return ", ".join(repr(name) for name in names)
