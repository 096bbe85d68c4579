"""The kernel generator of each operator."""

from collections.abc import Callable

from mcugen.backend.kernel import KernelBuilder
from mcugen.backend.kernels import (
    addition,
    convert,
    convolution,
    copy,
    detection,
    float_cells,
    foreign,
    l2_normalize,
    lookup,
    mat_mul,
    mean,
    movement,
    pool,
    recurrent,
    repeat,
    resample,
    softmax,
    unary,
)
from mcugen.graph import operators

GENERATORS: dict[type[operators.Operator], Callable[[KernelBuilder], None]] = {
    operators.Reshape: copy.emit,
    operators.Conv: convolution.emit_conv,
    operators.Dense: convolution.emit_dense,
    operators.AveragePool: pool.emit,
    operators.MaxPool: pool.emit,
    operators.Bilinear: resample.emit_bilinear,
    operators.Binary: addition.emit,
    operators.Convert: convert.emit,
    operators.L2Normalize: l2_normalize.emit,
    operators.Logistic: lookup.emit_logistic,
    operators.Lookup: lookup.emit,
    operators.MatMul: mat_mul.emit,
    operators.Mean: mean.emit,
    operators.QuantizedLstm: recurrent.emit,
    operators.Reduce: mean.emit_reduce,
    operators.Rescale: convert.emit_rescale,
    operators.SelectBoxes: detection.emit,
    operators.Softmax: softmax.emit,
    operators.Take: repeat.emit,
    operators.Transpose: movement.emit_transpose,
    operators.Slice: movement.emit_slice,
    operators.Pad: movement.emit_pad,
    operators.Concat: movement.emit_concat,
    operators.Clip: unary.emit_clip,
    operators.Unary: unary.emit_unary,
    operators.Recurrent: float_cells.emit,
    operators.Foreign: foreign.emit,
}
