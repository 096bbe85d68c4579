"""A micro-kernel, and the listing that its generator writes it into."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum


class Feature(Enum):
    """What a micro-kernel needs of the CPU: the compiler's condition for it, and its name for users."""

    THUMB = ("defined(__thumb__)", "the Thumb instruction set")
    DSP = ("defined(__ARM_FEATURE_DSP) && defined(__thumb2__)", "the DSP extension")
    FPU = ("defined(__ARM_FP) && defined(__thumb2__)", "a floating-point unit")
    HELIUM = ("defined(__ARM_FEATURE_MVE)", "the Helium extension (MVE)")


@dataclass(frozen=True)
class MicroKernel:
    """A function in GNU assembly. It takes pointers and integers, returns nothing, and keeps the AAPCS."""

    stem: str
    """Says the job, the tile and the instruction set."""
    summary: str
    parameters: str
    """As in its C prototype."""
    lines: tuple[str, ...]
    stack_bytes: int
    feature: Feature

    @property
    def name(self) -> str:
        """Layers that need the same instructions share them."""
        return f"{self.stem}_{hashlib.sha256(repr(self.lines).encode()).hexdigest()[:6]}"

    @property
    def code_bytes(self) -> int:
        """An upper bound: some instructions have an encoding of two bytes."""
        width = 2 if self.feature is Feature.THUMB else 4
        return width * sum(bool(re.match(r" +[a-z]", line)) for line in self.lines)


class Listing:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self._labels = 0

    def __call__(self, mnemonic: str, *operands: object) -> None:
        """Adds an instruction. An `int` is an immediate, and a list is a list of registers."""
        self.lines.append(f"    {mnemonic:<8}{' ' * (len(mnemonic) > 7)}{', '.join(map(_operand, operands))}".rstrip())

    def load_literal(self, register: str, value: int) -> None:
        """From a pool after the function, which must be within 4 KiB."""
        self("ldr", register, f"={value & 0xFFFFFFFF:#x}")

    def comment(self, text: str) -> None:
        self.lines.append(f"    /* {text} */")

    def new_label(self) -> int:
        self._labels += 1
        return self._labels

    def place(self, label: int) -> None:
        self.lines.append(f"{label}:")

    @contextmanager
    def loop(self, repeats: bool = True) -> Iterator[None]:
        """Repeats its body while the body leaves the flags at "not equal"; runs it once unless `repeats`."""
        if not repeats:
            yield
            return
        label = self.new_label()
        self.lines.append("    .p2align 2")
        self.place(label)
        yield
        self("bne", f"{label}b")


def at(base: str, offset: int = 0) -> str:
    return f"[{base}, #{offset}]" if offset else f"[{base}]"


def _operand(operand: object) -> str:
    if isinstance(operand, int):
        return f"#{operand}"
    if isinstance(operand, Sequence) and not isinstance(operand, str):
        return f"{{{', '.join(operand)}}}"
    return str(operand)
