"""AveragePool and MaxPool, a few channels at a time."""

import math

from mcugen.backend.kernel import KernelBuilder
from mcugen.backend.kernels.arithmetic import clamped
from mcugen.backend.library import Goal
from mcugen.backend.tir.expressions import Expr, cast, maximum, quotient, select
from mcugen.backend.windows import Sweep, Taps, each_block, each_pixel
from mcugen.graph import DType
from mcugen.graph.operators import AveragePool, MaxPool


def emit(b: KernelBuilder) -> None:
    pool, result, x, y = b.node.operator, b.node.output, b.input(), b.output()
    assert isinstance(pool, AveragePool | MaxPool)
    sweep = Sweep.of(b.node, pool.window)
    is_float = x.dtype == DType.FLOAT32
    wide = DType.FLOAT32 if is_float else DType.INT32
    with each_pixel(b, sweep) as place:
        taps = Taps.at(b, sweep, place)
        divisor = math.prod(pool.window.size)
        if isinstance(pool, MaxPool):
            start = -math.inf if is_float else x.dtype.limits[0]
        elif pool.counts_padding:
            start = b.let("padding", (divisor - taps.count) * result.zero_point)
        else:
            start, divisor = 0, b.let("divisor", maximum(taps.count, 1))
        for first, width in each_block(b, "block", sweep.output_channels, 1 if b.goal is Goal.FLASH else 4):
            totals = [b.variable(f"total{lane}", wide, start) for lane in range(width)]
            with taps.each(b) as (_, index):
                values = b.pointer("values", x.dtype, x.address(index + first))
                for lane, total in enumerate(totals):
                    value = cast(values[lane], wide)
                    total.set(maximum(total.value, value) if isinstance(pool, MaxPool) else total.value + value)
            for lane, total in enumerate(totals):
                pooled = total.value if isinstance(pool, MaxPool) else _average(total.value, divisor, is_float)
                y[place.output + first + lane] = clamped(pooled, pool.clamp, result)
    b.allow_overlap(0, sweep.lead(1))


def _average(total: Expr, count: Expr, is_float: bool) -> Expr:
    if is_float:
        return total / cast(count, DType.FLOAT32)
    half = quotient(count, 2)
    return quotient(select(total > 0, total + half, total - half), count)
