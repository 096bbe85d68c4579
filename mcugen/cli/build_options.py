"""The options that say how a model's C is to be built into a library."""

from collections.abc import Callable
from typing import Any, get_args

import click

from mcugen.targets.target import FloatAbi

_OPTIONS = [
    click.option("--cross-compiler", metavar="CC", help="The GCC or Clang that builds the library."),
    click.option(
        "--float-abi",
        type=click.Choice(get_args(FloatAbi)),
        help="Of a Cortex-M's library. Default: hard if the CPU has an FPU, else soft.",
    ),
    click.option(
        "-O",
        "opt_level",
        type=click.IntRange(0, 3),
        metavar="LEVEL",
        help="The C compiler's level; 0 also turns the graph passes off. Default: 2 for microcontrollers, else 3.",
    ),
]


def build_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Passes `cross_compiler`, `float_abi` and `opt_level`."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command
