"""How long work tells whoever shows it."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

Item = TypeVar("Item")


class Progress:
    """Shows nothing. The command line's subclass draws bars."""

    def track(self, items: Sequence[Item], description: str) -> Iterable[Item]:
        return items


SILENT = Progress()
