"""Depthwise convolution with channels in the lanes. Taps in the padding are passed over."""

from collections.abc import Callable
from functools import partial

import numpy as np

from mcugen.backend.isa.sums import Sums, analyse
from mcugen.backend.isa.vector.lanes import MOST_LANES, FloatLanes, Int8Lanes
from mcugen.backend.kernel import KernelBuilder
from mcugen.backend.tir.expressions import cast, literal
from mcugen.backend.windows import Sweep, Taps, each_block, each_pixel
from mcugen.graph import DType
from mcugen.graph.operators import Clamp


def kernels(b: KernelBuilder, sweep: Sweep, clamp: Clamp) -> dict[str, Callable[[], None]]:
    sums = analyse(b.node, clamp)
    return {"vector": partial(_emit, b, sweep, clamp, sums)} if sums or b.node.output.dtype == DType.FLOAT32 else {}


def _emit(b: KernelBuilder, sweep: Sweep, clamp: Clamp, sums: Sums | None) -> None:
    x, y, count = b.input(), b.output(), sweep.output_channels
    lanes = Int8Lanes(b, sums, folds_zero_point=False) if sums else FloatLanes(b, clamp)
    weights = b.constant("weights", np.ascontiguousarray(lanes.weights.T))
    zero_point = b.node.inputs[0].zero_point
    with each_pixel(b, sweep) as place:
        taps = Taps.at(b, sweep, place)
        for first, width in each_block(b, "block", count, MOST_LANES):
            totals = b.array("sums", width, lanes.sum_type)
            with b.loop("lane", width) as lane:
                totals[lane] = lanes.start(first + lane)
            with taps.each(b) as (tap, index):
                values = b.pointer("values", x.dtype, x.address(index + first))
                factors = b.pointer("factors", weights.dtype, weights.address(tap * count + first))
                with b.loop("lane", width) as lane:
                    value = lanes.factor(values[lane])
                    # 255 steps times a weight still fit 16 bits.
                    centred = value - literal(zero_point, DType.INT16) if zero_point else value
                    product = b.let("product", centred * lanes.factor(factors[lane]))
                    totals[lane] = totals[lane] + cast(product, lanes.sum_type)
            out = b.pointer("out", y.dtype, y.address(place.output + first))
            with b.loop("lane", width) as lane:
                out[lane] = lanes.finish(totals[lane], first + lane)
    b.allow_overlap(0, sweep.lead(1))
