"""Keyword arguments, which the command line's own options check and convert: so the two cannot differ."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Protocol, TypedDict

import click
import numpy as np

from mcugen.api.arrays import Values, as_array
from mcugen.errors import InputError
from mcugen.frontend.files import recognise
from mcugen.graph import storage
from mcugen.targets.toml_table import suggestion

PathLike = str | os.PathLike[str]


class _Message(Protocol):
    def SerializeToString(self) -> bytes: ...


ModelSource = PathLike | bytes | bytearray | memoryview | _Message


class SampleKeywords(TypedDict, total=False):
    label_column: str | None
    bin_type: str | None
    image_resize: str | None
    image_range: Sequence[float] | None
    image_mean: float | Sequence[float] | None
    image_std: float | Sequence[float] | None


class LimitKeywords(TypedDict, total=False):
    max_ram: int | str | None
    max_flash: int | str | None


class ModelKeywords(SampleKeywords, LimitKeywords, total=False):
    name: str | None
    model_format: str | None
    calibration: PathLike | Values | Mapping[str, Values] | None
    quantize: str | None
    io: str | None
    io_layout: str | None
    input_shape: Sequence[int] | Sequence[Sequence[int]] | Mapping[str, Sequence[int]] | None
    input_range: Sequence[float] | Sequence[Sequence[float]] | Mapping[str, Sequence[float]] | None
    state: Mapping[str, str] | None
    calibrate: str | None
    global_scale: float | None
    weight_scale: str | None
    keep_float: str | Sequence[str] | None
    min_sqnr: float | None
    max_accuracy_drop: float | None
    optimize: str | None
    tuning_records: PathLike | None


class CompileKeywords(ModelKeywords, total=False):
    cross_compiler: PathLike | None
    float_abi: str | None
    opt_level: int | None


class FlashKeywords(TypedDict, total=False):
    runner: str | None
    serial_number: str | None
    recover: bool


class DeviceKeywords(FlashKeywords, total=False):
    emulate: bool
    port: str | None
    board: PathLike | None
    platform: str | None
    no_flash: bool
    timeout: float | None


class VerifyKeywords(DeviceKeywords, SampleKeywords, LimitKeywords, total=False):
    pass


def parsed(keywords: Mapping[str, Any], *decorators: Callable[[Any], Any]) -> dict[str, Any]:
    """The arguments that a command with these option decorators would get. A keyword that is None is left out."""
    command = _command(decorators)
    options = options_by_keyword(*decorators)
    words = []
    for keyword, value in keywords.items():
        if keyword not in options:
            raise TypeError(f"Unexpected keyword argument {keyword!r}. {suggestion(keyword, options)}".strip())
        if value is not None:
            words += _words(options[keyword], value)
    try:
        with command.make_context("mcugen", words) as context:
            return dict(command.invoke(context))
    except click.ClickException as error:
        raise InputError("usage", error.format_message(), "Keywords are the command line's options.") from None


def options_by_keyword(*decorators: Callable[[Any], Any]) -> dict[str, click.Option]:
    options = [each for each in _command(decorators).params if isinstance(each, click.Option)]
    return {
        each.opts[-1][2:].replace("-", "_") if each.opts[-1].startswith("--") else str(each.name): each
        for each in options
    }


def _command(decorators: Iterable[Callable[[Any], Any]]) -> click.Command:
    def arguments(**values: Any) -> dict[str, Any]:
        return values

    for decorate in decorators:
        arguments = decorate(arguments)
    return click.command("mcugen", add_help_option=False)(arguments)


def _words(option: click.Option, value: Any) -> list[str]:
    flag = option.opts[-1]
    if option.is_flag:
        return [flag] if value else []
    if option.multiple and isinstance(value, Mapping):
        texts = [f"{name}={_text(item)}" for name, item in value.items()]
    elif option.multiple and _is_list(value) and all(_is_list(item) or isinstance(item, str) for item in value):
        # As on the command line, an empty name says "none", which takes back what `update` has stored.
        texts = list(map(_text, value)) or [""] * (option.name == "keep_float")
    else:
        texts = [_text(value)]
    return [word for text in texts for word in (flag, text)]


def _is_list(value: object) -> bool:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)


def _text(value: Any) -> str:
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    return ",".join(map(_text, value)) if _is_list(value) else str(value)


@contextmanager
def as_files(model: ModelSource | None, keywords: Mapping[str, Any]) -> Iterator[tuple[Path | None, dict[str, Any]]]:
    """The model's path, and the keywords with a path as `calibration`. What was in memory lasts for the block."""
    with TemporaryDirectory(prefix="mcugen-") as name:
        folder, keywords = Path(name), dict(keywords)
        samples = keywords.get("calibration")
        if samples is not None and not isinstance(samples, str | os.PathLike):
            keywords["calibration"] = _saved_samples(samples, folder)
        if model is None or isinstance(model, str | os.PathLike):
            yield None if model is None else Path(model), keywords
        else:
            yield _saved_model(model, keywords.get("model_format"), folder), keywords


def _saved_samples(samples: Any, folder: Path) -> Path:
    named = samples if isinstance(samples, Mapping) else {"x": samples}
    arrays = {key: as_array(values, "`calibration`") for key, values in named.items()}
    if any(values.dtype.hasobject for values in arrays.values()):
        hint = "Give a path, an array whose first axis counts samples, or a dict of such arrays by input name."
        raise InputError("sample-type", "`calibration` is not an array of numbers.", hint)
    path = folder / "calibration.npz"
    path.write_bytes(storage.pack_arrays(arrays))
    return path


def _saved_model(model: Any, stated_format: Any, folder: Path) -> Path:
    path = folder / "model"
    if isinstance(model, bytes | bytearray | memoryview):
        path.write_bytes(model)
    elif hasattr(model, "SerializeToString"):
        path.write_bytes(model.SerializeToString())
    else:
        message = f"A model is a path, bytes or an onnx.ModelProto, not a {type(model).__name__}."
        raise InputError("unsupported-format", message, "Export it to ONNX or TFLite first.")
    suffix = stated_format if stated_format in ("onnx", "tflite") else recognise(path)
    return path.rename(path.with_suffix(f".{suffix}"))
