"""Depthwise convolution in plain C, a few channels at a time. Taps in the padding are passed over."""

import numpy as np

from mcugen.backend.isa.portable.channels import Channels
from mcugen.backend.kernel import KernelBuilder
from mcugen.backend.library import Goal
from mcugen.backend.windows import Sweep, Taps, each_block, each_pixel
from mcugen.graph.operators import Clamp


def emit(b: KernelBuilder, sweep: Sweep, clamp: Clamp) -> None:
    x, y, count = b.input(), b.output(), sweep.output_channels
    channels = Channels(b, clamp, folds_zero_point=False)
    weights = b.constant("weights", np.ascontiguousarray(b.node.inputs[1].value.reshape(count, -1).T))
    zero_point = b.node.inputs[0].zero_point
    with each_pixel(b, sweep) as place:
        taps = Taps.at(b, sweep, place)
        for first, width in each_block(b, "block", count, 1 if b.goal is Goal.FLASH else 4):
            sums = [b.variable(f"sum{lane}", channels.sum_type, channels.start(first + lane)) for lane in range(width)]
            with taps.each(b) as (tap, index):
                values = b.pointer("values", x.dtype, x.address(index + first))
                factors = b.pointer("factors", weights.dtype, weights.address(tap * count + first))
                for lane, total in enumerate(sums):
                    value = channels.factor(values[lane])
                    centred = value - zero_point if zero_point else value
                    total.add(channels.product(centred, channels.factor(factors[lane])))
            for lane, total in enumerate(sums):
                y[place.output + first + lane] = channels.finish(total.value, first + lane)
    b.allow_overlap(0, sweep.lead(1))
