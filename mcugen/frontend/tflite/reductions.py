"""Operators along an axis."""

import math

from mcugen.frontend.tflite.site import FLOAT, Site, Translator
from mcugen.frontend.tflite.tensors import UnsupportedError
from mcugen.graph import DType, Shape, Tensor
from mcugen.graph.fixed_point import softmax_quantization, to_multiplier
from mcugen.graph.operators import Mean, Softmax


def _reduction(site: Site, x: Tensor) -> tuple[tuple[int, ...], Shape]:
    """The axes, and the result's shape."""
    axes = tuple(sorted({site.axis(axis, len(x.shape)) for axis in site.integers(1)})) if x.shape else ()
    keeps = site.options["KeepDims"]
    return axes, tuple(1 if axis in axes else size for axis, size in enumerate(x.shape) if keeps or axis not in axes)


def _mean(site: Site) -> Tensor:
    x = site.operand()
    result = site.result_like(x)
    site.check_multipliers(to_multiplier(x.scale / result.scale))
    axes, shape = _reduction(site, x)
    return site.emit(Mean(axes), [x], shape, result)


def _softmax(site: Site, operator: Softmax) -> Tensor:
    x = site.operand(0, (*FLOAT, DType.INT8))
    result = site.result_like(x)
    site.require(x.shape and math.isfinite(operator.beta), "has a scalar input, or a beta that is no number")
    if x.quantization:
        expected = softmax_quantization(operator)
        if result.quantization != expected:
            raise UnsupportedError(f"its result needs the scale {expected.scale} and zero point {expected.zero_point}")
        site.require(operator.beta * x.scale > 2**-26, "has a beta or a scale of next to nothing")
    return site.emit(operator, [x], like=result)


TRANSLATORS: dict[str, Translator] = {
    "LOG_SOFTMAX": lambda site: _softmax(site, Softmax(logarithm=True)),
    "MEAN": _mean,
    "SOFTMAX": lambda site: _softmax(site, Softmax(float(site.options["Beta"]))),
}
