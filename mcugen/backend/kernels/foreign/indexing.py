"""Gathers and scatters. An index out of range counts as the nearest one inside, so no input reaches other memory."""

import math
import operator
from collections.abc import Callable

from mcugen.backend.kernels.foreign.region import Coordinates, Lowering, Operand, Region, moved
from mcugen.backend.tir.expressions import Expr, cast, literal, maximum, minimum, select
from mcugen.graph import DType

_REDUCTIONS: dict[str, Callable[[Expr, Expr], Expr]] = {
    "add": operator.add,
    "max": maximum,
    "min": minimum,
    "mul": operator.mul,
    "none": lambda _, new: new,
}


def _position(region: Region, index: Expr, size: int) -> Expr:
    wide = cast(index, DType.INT64)
    bounded = minimum(maximum(wide, literal(-size, DType.INT64)), literal(size - 1, DType.INT64))
    signed = region.b.let("index", cast(bounded, DType.INT32))
    return region.b.let("position", select(signed < 0, signed + size, signed))


def _axis(region: Region) -> int:
    return int(region.attributes["axis"]) % len(region.inputs[0].shape)


def _gather(region: Region) -> None:
    (x, indices), (y,), axis = region.inputs, region.outputs, _axis(region)
    with region.each(x.shape[:axis]) as outer, region.each(indices.shape) as which:
        position = _position(region, indices[which], x.shape[axis])
        with region.each(x.shape[axis + 1 :]) as inner:
            y[outer + which + inner] = x[[*outer, position, *inner]]


def _gather_elements(region: Region) -> None:
    (x, indices), (y,), axis = region.inputs, region.outputs, _axis(region)
    with region.each(y.shape) as at:
        y[at] = x[moved(at, axis, _position(region, indices[at], x.shape[axis]))]


def _pointed_at(region: Region, indices: Operand, which: Coordinates, sizes: tuple[int, ...]) -> list[Expr]:
    return [_position(region, indices[[*which, axis]], sizes[axis]) for axis in range(indices.shape[-1])]


def _gather_nd(region: Region) -> None:
    (x, indices), (y,), batches = region.inputs, region.outputs, region.attributes.get("batch_dims", 0)
    with region.each(indices.shape[:-1]) as which:
        outer = which[:batches] + _pointed_at(region, indices, which, x.shape[batches:])
        with region.each(x.shape[len(outer) :]) as inner:
            y[which + inner] = x[outer + inner]


def _start_scatter(region: Region) -> Callable[[Coordinates, Expr], None]:
    x, (y,), reduce = region.inputs[0], region.outputs, _REDUCTIONS[region.attributes.get("reduction", "none")]
    with region.b.loop("i", math.prod(y.shape)) as i:
        y.flat[i] = x.flat[i]
    return lambda at, value: y.__setitem__(at, reduce(y[at], value))


def _scatter_elements(region: Region) -> None:
    (x, indices, updates), axis, update = region.inputs, _axis(region), _start_scatter(region)
    with region.each(indices.shape) as at:
        update(moved(at, axis, _position(region, indices[at], x.shape[axis])), updates[at])


def _scatter_nd(region: Region) -> None:
    (x, indices, updates), update = region.inputs, _start_scatter(region)
    with region.each(indices.shape[:-1]) as which:
        outer = _pointed_at(region, indices, which, x.shape)
        with region.each(x.shape[len(outer) :]) as inner:
            update(outer + inner, updates[which + inner])


def lowering(region: Region) -> Lowering | None:
    return {
        "Gather": _gather,
        "GatherElements": _gather_elements,
        "GatherND": _gather_nd,
        "ScatterElements": _scatter_elements,
        "ScatterND": _scatter_nd,
    }.get(region.op_type)
