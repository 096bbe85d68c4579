"""`--html FILE`, for the commands that can write their result as a page."""

from pathlib import Path

import click

from mcugen.cli import output
from mcugen.report.page import Page

html_option = click.option(
    "--html",
    type=click.Path(path_type=Path, dir_okay=False),
    metavar="FILE",
    help="Also write the result as one self-contained page.",
)


def save_page(path: Path, page: Page) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(page.html(), encoding="utf-8")
    output.progress(f"Wrote {path}")
