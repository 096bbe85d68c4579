"""ONNX's rules for a window that slides along any number of axes. The importer and Foreign regions both need them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple


class Axis(NamedTuple):
    size: int
    stride: int
    dilation: int
    before: int
    after: int
    length: int
    """The length of the result."""
    overrun: int = 0
    """How far `ceil_mode` lets the last window go beyond the padding."""

    @property
    def reach(self) -> int:
        return (self.size - 1) * self.dilation + 1


def sliding_axes(attributes: Mapping[str, Any], lengths: Sequence[int], sizes: Sequence[int]) -> list[Axis]:
    """For a convolution or a pool."""
    axes = []
    mode = attributes.get("auto_pad") or "NOTSET"
    for axis, length in zip(_stated(attributes, sizes), lengths, strict=True):
        if mode.startswith("SAME"):
            total = max((-(-length // axis.stride) - 1) * axis.stride + axis.reach - length, 0)
            axis = _shared(axis, total, mode)
        room = length + axis.before + axis.after - axis.reach
        count = (-(-room // axis.stride) if attributes.get("ceil_mode") else room // axis.stride) + 1
        if attributes.get("ceil_mode") and (count - 1) * axis.stride >= length + axis.before:
            count -= 1
        if count < 1:
            raise ValueError(f"a window of {axis.reach} does not fit a length of {length}")
        axes.append(axis._replace(length=count, overrun=max((count - 1) * axis.stride - room, 0)))
    return axes


def transposed_axes(attributes: Mapping[str, Any], lengths: Sequence[int], sizes: Sequence[int]) -> list[Axis]:
    """For a transposed convolution, whose padding is cut from the result."""
    axes = []
    mode = attributes.get("auto_pad") or "NOTSET"
    extras = attributes.get("output_padding") or [0] * len(sizes)
    wanted = (attributes.get("output_shape") or [None] * len(sizes))[-len(sizes) :]
    for axis, length, extra, count in zip(_stated(attributes, sizes), lengths, extras, wanted, strict=True):
        whole = axis.stride * (length - 1) + extra + axis.reach
        if count is None and mode.startswith("SAME"):
            count = min(length * axis.stride, whole)
        if count is not None:
            axis = _shared(axis, max(whole - count, 0), mode)
        axes.append(axis._replace(length=whole - axis.before - axis.after if count is None else count))
    return axes


def _stated(attributes: Mapping[str, Any], sizes: Sequence[int]) -> list[Axis]:
    rank, mode = len(sizes), attributes.get("auto_pad") or "NOTSET"
    strides, dilations = (attributes.get(name) or [1] * rank for name in ("strides", "dilations"))
    pads = (attributes.get("pads") if mode == "NOTSET" else None) or [0] * 2 * rank
    if (
        mode not in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
        or min(*sizes, *strides, *dilations) < 1
        or min(pads) < 0
    ):
        raise ValueError("its window has an impossible size, stride, dilation or padding")
    if list(attributes.get("kernel_shape") or sizes) != list(sizes):
        raise ValueError("its kernel_shape is not that of its weights")
    columns = zip(sizes, strides, dilations, pads[:rank], pads[rank:], strict=True)
    return [Axis(*column, length=0) for column in columns]


def _shared(axis: Axis, total: int, mode: str) -> Axis:
    before = total // 2 if mode == "SAME_UPPER" else total - total // 2
    return axis._replace(before=before, after=total - before)
