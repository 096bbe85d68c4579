"""Runs mcugen's command line inside the test's process, which saves importing TVM again."""

import contextlib
import io
import json
from dataclasses import dataclass

from mcugen.cli import execute


@dataclass(frozen=True)
class Outcome:
    status: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)


def mcugen(*words, status=0):
    """Fails the test unless the command ends with `status`."""
    stdout, stderr = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(stdout), contextlib.redirect_stderr(stderr):
        outcome = Outcome(execute([str(word) for word in words]), stdout.getvalue(), stderr.getvalue())
    assert outcome.status == status, f"exit status {outcome.status}\n{outcome.stdout}\n{outcome.stderr}"
    return outcome
