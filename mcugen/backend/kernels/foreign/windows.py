"""The pools and transposed convolutions that no layer takes: of three axes, with indices, or with variable weights."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tvm import tirx

from mcugen.backend.kernels.foreign.region import Coordinates, Lowering, Region
from mcugen.backend.tir.expressions import Expr, all_of, as_expr, call, cast, quotient
from mcugen.graph import DType
from mcugen.graph.sliding import Axis, sliding_axes, transposed_axes
from mcugen.passes.views import strides

_FLOAT = DType.FLOAT32


@contextmanager
def _taps(region: Region, axes: Sequence[Axis], at: Coordinates) -> Iterator[tuple[list[Expr], list[Expr]]]:
    """Each tap of the window at `at`, and the place that it falls on, which may be in the padding."""
    with region.each([axis.size for axis in axes], "k") as tap:
        steps = zip(axes, at, tap, strict=True)
        yield tap, [region.b.let("place", as_expr(i * a.stride + k * a.dilation - a.before)) for a, i, k in steps]


def _inside(place: Coordinates, ends: Sequence[int]) -> Expr:
    return all_of([test for i, end in zip(place, ends, strict=True) for test in (i >= 0, i < end)])


def _pool_axes(region: Region) -> list[Axis]:
    return sliding_axes(region.attributes, region.inputs[0].shape[2:], region.attributes["kernel_shape"])


def _summing_pool(region: Region) -> None:
    b, (x,), (y,), axes = region.b, region.inputs, region.outputs, _pool_axes(region)
    power = float(region.attributes.get("p", 0))
    with region.each(y.shape) as at:
        total = b.variable("total", _FLOAT, 0.0)
        count = None if power else b.variable("count", DType.INT32, 0)
        with _taps(region, axes, at[2:]) as (_, place):
            counted = is_inside = _inside(place, x.shape[2:])
            if region.attributes.get("count_include_pad"):
                counted = all_of([i < end + axis.after for i, end, axis in zip(place, x.shape[2:], axes, strict=True)])
            with b.when(is_inside):
                value = x[at[:2] + place]
                total.add(call(_FLOAT, "powf", call(_FLOAT, "fabsf", value), power) if power else value)
            if count:
                with b.when(counted):
                    count.add(1)
        y[at] = total.value / cast(count.value, _FLOAT) if count else call(_FLOAT, "powf", total.value, 1 / power)


def _max_pool(region: Region) -> None:
    b, (x,), (y, *indices), axes = region.b, region.inputs, region.outputs, _pool_axes(region)
    steps = strides(x.shape)
    if region.attributes.get("storage_order"):
        steps = (*steps[:2], *strides(x.shape[:1:-1])[::-1])
    with region.each(y.shape) as at:
        best = b.variable("best", x.dtype, -math.inf if x.dtype == _FLOAT else x.dtype.limits[0])
        index = b.variable("index", DType.INT32, -1)
        with _taps(region, axes, at[2:]) as (_, place):
            value = x[at[:2] + place]
            with b.when(all_of([_inside(place, x.shape[2:]), tirx.Or(index.value < 0, value > best.value)])):
                best.set(value)
                index.set(sum(i * step for i, step in zip(at[:2] + place, steps, strict=True)))
        y[at] = best.value
        for output in indices:
            output[at] = index.value


def _conv_transpose(region: Region) -> None:
    b, (x, weights, *_), (y,), bias = region.b, region.inputs, region.outputs, region.optional(2)
    axes = transposed_axes(region.attributes, x.shape[2:], weights.shape[2:])
    inputs, outputs = x.shape[1] // region.attributes["group"], weights.shape[1]
    with region.each(y.shape) as at:
        y[at] = bias[at[1:2]] if bias else 0.0
    with (
        region.each(x.shape) as at,
        _taps(region, axes, at[2:]) as (tap, place),
        b.when(_inside(place, y.shape[2:])),
        b.loop("filter", outputs) as filter_,
    ):
        target = [at[0], quotient(at[1], inputs) * outputs + filter_, *place]
        y[target] = y[target] + x[at] * weights[[at[1], filter_, *tap]]


def _conv(region: Region) -> None:
    b, (x, weights, *_), (y,), bias = region.b, region.inputs, region.outputs, region.optional(2)
    axes = sliding_axes(region.attributes, x.shape[2:], weights.shape[2:])
    inputs, outputs = weights.shape[1], y.shape[1] // region.attributes["group"]
    with region.each(y.shape) as at:
        total = b.variable("total", _FLOAT, bias[at[1:2]] if bias else 0.0)
        with _taps(region, axes, at[2:]) as (tap, place), b.when(_inside(place, x.shape[2:])), b.loop("c", inputs) as c:
            total.add(x[[at[0], quotient(at[1], outputs) * inputs + c, *place]] * weights[[at[1], c, *tap]])
        y[at] = total.value


def lowering(region: Region) -> Lowering | None:
    return {
        "AveragePool": _summing_pool,
        "Conv": _conv,
        "ConvTranspose": _conv_transpose,
        "LpPool": _summing_pool,
        "MaxPool": _max_pool,
    }.get(region.op_type)
