"""Turns whatever stopped a command into one message and an exit status."""

import os
import traceback
from pathlib import Path

import click

from mcugen.cli.output import print_error, print_json
from mcugen.errors import InputError, McugenError

INTERRUPTED_EXIT_STATUS = 130


def as_mcugen_error(exception: Exception) -> McugenError:
    if os.environ.get("MCUGEN_DEBUG"):
        traceback.print_exception(exception)
    match exception:
        case McugenError():
            return exception
        case click.ClickException():
            context = getattr(exception, "ctx", None)
            command = context.command_path if context else "mcugen"
            return InputError("usage", exception.format_message(), f"See `{command} --help`.")
        case OSError(filename=filename, strerror=reason) if reason:
            subject = f"{filename}: " if filename else ""
            return InputError("file-access", f"{subject}{reason}.", "Check the path, its permissions and the disk.")
    place = traceback.extract_tb(exception.__traceback__)[-1]
    return McugenError(
        "bug",
        f"A bug in mcugen: {type(exception).__name__} in {Path(place.filename).name}:{place.lineno}: {exception}",
        "Please report it, with the traceback that MCUGEN_DEBUG=1 prints.",
    )


def show_error(error: McugenError, *, as_json: bool) -> None:
    if as_json:
        print_json({}, error)
    print_error(error)
