"""A self-contained HTML page: no script, and nothing to fetch. The template escapes every text."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

from mcugen.resources import render

Tone = Literal["", "good", "poor", "bad"]


@dataclass(frozen=True)
class Section:
    title: str
    caption: str
    kind: ClassVar[str]
    """The macro in the template that draws it."""


@dataclass(frozen=True)
class Cell:
    text: str
    bar: float | None = None
    """From 0 to 1. A cell with a bar holds a number."""
    tone: Tone = ""


@dataclass(frozen=True)
class Grid(Section):
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    kind = "grid"


@dataclass(frozen=True)
class Chips(Section):
    chips: Sequence[Cell]
    kind = "chips"


@dataclass(frozen=True)
class Figure:
    """A headline number."""

    label: str
    value: str
    detail: str = ""


@dataclass(frozen=True)
class Page:
    title: str
    subtitle: str
    figures: Sequence[Figure]
    sections: Sequence[Section]
    notes: Sequence[str] = ()
    warnings: Sequence[str] = ()

    def html(self) -> str:
        return render("report/page.html.j2", page=self)


def bars(values: Sequence[float], style: str = "{:,.0f}") -> list[Cell]:
    """A column of numbers, each with a bar beside the greatest."""
    greatest = max(values, default=0) or 1
    return [Cell(style.format(value), value / greatest) for value in values]
