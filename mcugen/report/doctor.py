"""The doctor's findings as text and as JSON."""

from collections.abc import Sequence
from dataclasses import asdict

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from mcugen.targets.tools import Mend
from mcugen.workflows.doctor import Finding


def findings_text(findings: Sequence[Finding]) -> RenderableType:
    table = Table.grid(padding=(0, 2))
    for finding in findings:
        wanting = Text("absent", "yellow") if finding.is_optional else Text("missing", "bold red")
        detail = "\n".join([finding.detail, *(_mend_lines(finding.mend) if finding.mend else ())])
        table.add_row(wanting if finding.mend else Text("ok", "green"), finding.subject, finding.purpose, detail)
    return table


def finding_json(finding: Finding) -> dict[str, object]:
    return {
        "subject": finding.subject,
        "needed_for": finding.purpose,
        "ok": finding.mend is None,
        "detail": finding.detail,
        "mend": asdict(finding.mend) if finding.mend else None,
    }


def _mend_lines(mend: Mend) -> list[str]:
    if mend.linux == mend.macos == mend.windows:
        return [f"  mend: {mend.linux}"]
    return [f"  Linux:   {mend.linux}", f"  macOS:   {mend.macos}", f"  Windows: {mend.windows}"]
