"""`mcugen run`"""

from pathlib import Path

import click

from mcugen.cli.device_options import device_options, folder_argument, name_option
from mcugen.cli.model_options import sample_options
from mcugen.cli.output import finish, json_option, progress, warn
from mcugen.cli.progress import progress_bars
from mcugen.report.device import run_json, run_text
from mcugen.samples import SampleOptions
from mcugen.workflows.connect import DeviceOptions
from mcugen.workflows.run import check_output_path, run_samples, save_outputs

_PATH = click.Path(path_type=Path)


@click.command("run")
@folder_argument
@click.option("--input", "inputs", required=True, type=_PATH, metavar="FILE", help="The samples, run in order.")
@click.option("--output", type=_PATH, metavar="OUT.npz", help="Save output_0, output_1, ... instead of printing them.")
@name_option
@device_options
@sample_options
@json_option
def command(
    folder: Path,
    inputs: Path,
    output: Path | None,
    name: str | None,
    device: DeviceOptions,
    sample_options: SampleOptions,
    as_json: bool,
) -> None:
    """Run samples through the model in DIR, on the device.

    On a real board, the test image replaces the application.
    """
    if output:
        check_output_path(output, inputs)
    with progress_bars() as bars:
        run = run_samples(folder, name, inputs, sample_options, device, progress, bars)
    if output:
        save_outputs(run, output)
    for warning in run.warnings:
        warn(warning)
    fields = run_json(run, with_values=as_json and not output) | {"file": output and str(output)}
    finish(run_text(run, with_values=not output), fields, as_json=as_json)
