"""The small C functions in `templates/model/helpers`, of which a library gets those that it calls."""

import re
from functools import cache

from mcugen.resources import TEMPLATES


@cache
def _sources() -> dict[str, str]:
    return {path.stem: path.read_text(encoding="utf-8") for path in (TEMPLATES / "model" / "helpers").glob("*.c")}


def called_functions(code: str) -> list[str]:
    code = re.sub(r"/\*.*?\*/", "", code, flags=re.DOTALL)
    return sorted(set(re.findall(r"\b([a-z_]\w*)\(", code)))


def helpers_for(code: str) -> list[str]:
    """The text of each helper that `code` needs, after the helpers that it needs in turn."""
    found: dict[str, str] = {}

    def visit(caller: str, text: str) -> None:
        for name in called_functions(text):
            if name in _sources() and name != caller and name not in found:
                visit(name, _sources()[name])
                found[name] = _sources()[name]

    visit("", code)
    return list(found.values())
