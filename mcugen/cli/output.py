"""Results go to stdout, as text or as one JSON object. Progress, warnings and errors go to stderr."""

import json
import math
from collections.abc import Mapping

import click
from rich.console import Console, RenderableType

from mcugen.errors import McugenError

JSON_SCHEMA = 1
_PIPE_WIDTH = 160

json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON object.")


def finish(
    text: RenderableType, fields: Mapping[str, object], *, as_json: bool, failure: McugenError | None = None
) -> None:
    """Prints a command's result. A `failure` is reported beside the result and sets the exit status."""
    if as_json:
        print_json(fields, failure)
    else:
        print_text(text)
    if failure:
        print_error(failure)
        raise click.exceptions.Exit(failure.exit_status)


def progress(message: str) -> None:
    click.echo(message, err=True)


def warn(message: str) -> None:
    click.echo(f"{click.style('warning:', fg='yellow', bold=True)} {message}", err=True)


def print_text(text: RenderableType) -> None:
    # Markup is off because names from a model may hold brackets. Style with `rich.text.Text`.
    console = Console(markup=False, highlight=False, emoji=False)
    if console.is_terminal:
        console.print(text)
        return
    console.width = _PIPE_WIDTH
    with console.capture() as captured:
        console.print(text)
    click.echo("\n".join(line.rstrip() for line in captured.get().splitlines()))


def print_json(fields: Mapping[str, object], failure: McugenError | None = None) -> None:
    document: dict[str, object] = {"schema": JSON_SCHEMA, "ok": failure is None}
    if failure:
        document["error"] = {"code": failure.code, "message": failure.message, "hint": failure.hint}
    click.echo(json.dumps(_finite({**document, **fields}), indent=2))


def print_error(error: McugenError) -> None:
    click.echo(f"{click.style('error:', fg='red', bold=True)} {error.message}", err=True)
    if error.hint:
        click.echo(f"{click.style('hint:', bold=True)} {error.hint}", err=True)


def _finite(value: object) -> object:
    """JSON has no infinity and no NaN: they become null."""
    match value:
        case float() if not math.isfinite(value):
            return None
        case dict():
            return {key: _finite(item) for key, item in value.items()}
        case list() | tuple():
            return [_finite(item) for item in value]
    return value
