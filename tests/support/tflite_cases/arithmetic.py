"""The operators that compute."""

import math

import numpy as np

from tests.support.tflite_cases.registry import (
    ALL,
    COMMON,
    FLOAT,
    INT8,
    INT16,
    SAME,
    VALID,
    broadcastable,
    case,
    result,
)


def activation(m):
    return {"FusedActivationFunction": m.pick(0, 0, 1, 2, 3)}


def window(m, dilates=True):
    """The image's size, the filter's, the result's, and the options."""
    size, stride = m.shape(2), m.shape(2, 3)
    dilation = (m.pick(1, 1, 2, 3), m.pick(1, 1, 2)) if dilates else (1, 1)
    reach, padding = (np.array(size) - 1) * dilation + 1, m.pick(SAME, VALID)
    image = np.array(m.shape(2, 6)) + (reach - 1) * (padding == VALID)
    options = {"Padding": padding, "StrideH": stride[0], "StrideW": stride[1]} | activation(m)
    if dilates:
        options |= {"DilationHFactor": dilation[0], "DilationWFactor": dilation[1]}
    return image, size, -(-(image - (reach - 1) * (padding == VALID)) // stride), options


@case(ALL, "CONV_2D")
def conv(m, kind):
    image, size, output, options = window(m)
    batch, groups, depth = m.pick(1, 1, 2), m.pick(1, 1, 2, 3), m.integer(1, 5)
    x = m.input((batch, *image, groups * depth))
    weights = m.weights((groups * m.integer(1, 4), *size, depth), per_channel=m.pick(True, True, False))
    bias = m.pick(m.bias(x, weights), m.bias(x, weights, type="int32"), None)
    return m.add(kind, [x, weights, bias], result(m, (batch, *output, weights.shape[0])), **options)


@case(ALL, "DEPTHWISE_CONV_2D")
def depthwise(m, kind):
    image, size, output, options = window(m)
    x, multiplier = m.input((1, *image, m.integer(1, 5))), m.pick(1, 1, 2, 3)
    weights = m.weights((1, *size, x.shape[3] * multiplier), axis=3)
    y = result(m, (1, *output, weights.shape[3]))
    return m.add(kind, [x, weights, m.bias(x, weights, y.shape[3])], y, DepthMultiplier=multiplier, **options)


@case(ALL, "TRANSPOSE_CONV")
def transpose_conv(m, kind):
    image, size, output, options = window(m, dilates=False)
    x = m.input((m.pick(1, 2), *output, m.integer(1, 4)))
    weights = m.weights((m.integer(1, 3), *size, x.shape[3]))
    y = result(m, (x.shape[0], *image, weights.shape[0]))
    return m.add(kind, [m.constant(y.shape), weights, x, *[m.bias(x, weights)] * m.pick(0, 1, 1)], y, **options)


@case(ALL, "FULLY_CONNECTED")
def fully_connected(m, kind):
    x, keeps = m.input((*m.shape(2, 2), m.integer(1, 40))), m.pick(False, True)
    weights = m.weights((m.integer(1, 9), x.shape[2]), per_channel=m.pick(False, True))
    bias = m.pick(m.bias(x, weights), m.bias(x, weights, type="int32"), None)
    if m.type != "int16" and np.size(weights.scale) == 1 and m.pick(False, False, True):
        weights.data = None
        m.main.inputs.append(weights)
    y = result(m, (*(x.shape[:2] if keeps else [math.prod(x.shape[:2])]), weights.shape[0]))
    return m.add(kind, [x, weights, bias], y, KeepNumDims=keeps, **activation(m))


@case(ALL, "BATCH_MATMUL")
def batch_mat_mul(m, kind):
    (rows, depth, columns), flips = m.shape(3, 6), {"AdjX": m.pick(0, 1), "AdjY": m.pick(0, 1)}
    first, second = (shape[-3:] for shape in broadcastable(m))
    a = m.input((*first, *(rows, depth)[:: -1 if flips["AdjX"] else 1]))
    matrix = (depth, columns)[:: -1 if flips["AdjY"] else 1]
    if m.pick(False, True):
        b = m.input((*second, *matrix), span=0.5)
    else:
        b, second = m.random_constant(matrix, span=0.5, zero_point=0), ()
    return m.add(kind, [a, b], result(m, (*np.broadcast_shapes(first, second), rows, columns), 8), **flips)


@case(FLOAT, "L2_POOL_2D")
@case(ALL, "AVERAGE_POOL_2D", "MAX_POOL_2D")
def pool(m, kind):
    image, size, output, options = window(m, dilates=False)
    x = m.input((m.pick(1, 2), *image, m.integer(1, 5)))
    y = m.value((x.shape[0], *output, x.shape[3]), like=x)
    return m.add(kind, [x], y, FilterHeight=size[0], FilterWidth=size[1], **options)


@case(FLOAT, "FLOOR_DIV", "FLOOR_MOD")
@case(COMMON, "DIV")
@case(ALL, "ADD", "SUB", "MUL", "SQUARED_DIFFERENCE", "MAXIMUM", "MINIMUM")
def binary(m, kind):
    first, second = broadcastable(m)
    a = m.input(first)
    fields = {"like": a} if kind in ("MAXIMUM", "MINIMUM") else {}
    if (kind, m.type) == ("DIV", "int8"):
        # TFLite Micro stops at a divisor of 0, and shifts by 32 bits or more for the smallest quotients.
        a.zero_point, a.bounds = m.pick((-100, (-40, 127)), (90, (-128, 30)))
        fields = m.pick({"zero_point": -20, "bounds": (-19, 100)}, {"zero_point": 50, "bounds": (-70, 49)})
    b = m.pick(m.input, m.input, m.random_constant)(second, **fields)
    shape = np.broadcast_shapes(first, second)
    y = m.value(shape, like=a) if "like" in fields else result(m, shape, 10)
    return m.add(kind, [a, b], y, **activation(m) if len(kind) == 3 else {})


@case(ALL, "PRELU")
def prelu(m, kind):
    x = m.input(m.shape(4))
    slopes = m.random_constant(m.pick(x.shape[3:], x.shape[1:]), "int8" if x.scale else "float32", span=0.5)
    return m.add(kind, [x, slopes], result(m, x.shape))


@case(COMMON, "ADD_N")
def add_n(m, kind):
    x = m.input(m.shape())
    return m.add(kind, [x, *(m.input(x.shape, like=x) for _ in range(m.integer(1, 3)))], result(m, x.shape, 20))


@case(FLOAT, "CEIL", "COS", "EXP", "FLOOR", "LOG", "NEG", "ROUND", "SIN", "SQRT", "SQUARE")
@case(COMMON, "ELU", "HARD_SWISH", "RSQRT")
@case(ALL, "ABS", "LEAKY_RELU", "LOGISTIC", "RELU", "RELU6", "TANH")
def unary(m, kind):
    x = m.input((2, 300), span=m.pick(0.5, 4, 8, 40))
    y = result(m, x.shape, m.pick(1, 4))
    if kind in ("LOG", "SQRT", "RSQRT"):
        x.bounds = (x.zero_point, 127) if x.scale else (0.01, 9)
    if kind in ("LOGISTIC", "TANH") and x.scale:
        x.scale = m.pick(x.scale, x.scale, 2**-12, 2**-11) if m.type == "int16" else x.scale
        int8 = (1 / 256, -128) if kind == "LOGISTIC" else (1 / 128, 0)
        y.scale, y.zero_point = int8 if m.type == "int8" else (2**-15, 0)
    if kind == "RELU6" or (kind in ("RELU", "ABS") and m.pick(False, True)):
        y = m.value(x.shape, like=x)
    if kind == "HARD_SWISH" and x.scale:
        y.scale = float(np.float32(x.scale * m.rng.uniform(0.3, 1)))
    return m.add(kind, [x], y, **{"Alpha": m.pick(0.01, 0.2, 0.3, 1.5, -0.4)} if kind == "LEAKY_RELU" else {})


@case(COMMON, "LOG_SOFTMAX")
@case(ALL, "SOFTMAX")
def softmax(m, kind):
    x = m.input((m.integer(1, 20), m.pick(1, 2, 10, 70)), span=m.pick(0.3, 4, 16, 100))
    y = m.value(x.shape)
    if kind == "LOG_SOFTMAX" and x.scale:
        y.scale, y.zero_point = 1 / 16, 127
    elif x.scale:
        choices = [("int16", 2**-15, 0)] if m.type == "int16" else [("int8", 2**-8, -128), ("int16", 2**-16, -32768)]
        y.type, y.scale, y.zero_point = m.pick(choices[0], *choices)
    return m.add(kind, [x], y, **{"Beta": m.pick(1.0, 1.0, 0.4, 2.5)} if kind == "SOFTMAX" else {})


@case(COMMON, "L2_NORMALIZATION")
def l2_normalization(m, kind):
    x = m.input((m.integer(1, 30), m.pick(1, 2, 7, 90)))
    if x.scale and m.pick(False, True):
        x.zero_point, x.bounds = 3, (2, 4)
    return m.add(kind, [x], m.value(x.shape, **{"scale": 1 / 128, "zero_point": 0} if x.scale else {}))


@case(FLOAT, "REDUCE_ALL")
@case(COMMON, "REDUCE_MAX", "REDUCE_MIN")
@case(ALL, "MEAN", "SUM")
def reduce(m, kind):
    x, keeps = (
        m.input(m.shape(largest=2), "bool") if kind == "REDUCE_ALL" else m.input(m.shape(largest=7)),
        m.pick(0, 1),
    )
    axes = tuple(m.rng.permutation(len(x.shape))[: m.integer(1, len(x.shape))])
    shape = np.zeros(x.shape).sum(axes, keepdims=keeps).shape
    y = m.value(shape, like=x) if kind.startswith("REDUCE") else result(m, shape, 4 if kind == "MEAN" else 60)
    return m.add(kind, [x, m.constant([axis - m.pick(0, len(x.shape)) for axis in axes])], y, KeepDims=keeps)


@case(COMMON, "ARG_MAX", "ARG_MIN")
def arg_extreme(m, kind):
    x = m.input(m.shape(m.integer(2, 4), 6), bounds=(-3, 3))
    axis = m.integer(-len(x.shape), len(x.shape) - 1)
    return m.add(kind, [x, m.constant(axis)], m.value(np.zeros(x.shape).argmax(axis).shape, "int32"), OutputType=2)


@case(COMMON, "CUMSUM")
def cumsum(m, kind):
    x = m.input(m.shape(largest=7))
    axis = m.constant(m.integer(-len(x.shape), len(x.shape) - 1))
    return m.add(kind, [x, axis], result(m, x.shape, 20), Exclusive=m.pick(0, 1), Reverse=m.pick(0, 1))


@case(ALL, "QUANTIZE")
def quantize(m, kind):
    sources = {"float32": ["int8", "int16"], "int8": ["int8", "uint8", "int16", "int32"], "int16": ["int8", "int16"]}
    x, type = m.input((300,)), m.pick(*sources[m.type])
    return m.add(kind, [x], m.value(x.shape, type, **{"scale": 1e-4} if type == "int32" else {}))


@case(INT8 + INT16, "DEQUANTIZE")
def dequantize(m, kind):
    x = m.input(m.shape(), m.pick(m.type, m.type, "uint8"))
    return m.add(kind, [x], m.value(x.shape, "float32"))


@case(COMMON, "EQUAL", "NOT_EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL")
def compare(m, kind):
    shapes, type = broadcastable(m), m.pick(m.type, m.type, "int32")
    fields = {"zero_point": m.integer(-2, 2), "span": 0.5} if type == "int8" else {}
    operands = [m.input(shape, type, bounds=(-3, 3), **fields) for shape in shapes]
    return m.add(kind, operands, m.value(np.broadcast_shapes(*shapes), "bool"))


@case(FLOAT, "LOGICAL_AND", "LOGICAL_OR", "LOGICAL_NOT")
def logical(m, kind):
    shapes = [m.shape()] if kind == "LOGICAL_NOT" else broadcastable(m)
    return m.add(kind, [m.input(shape, "bool") for shape in shapes], m.value(np.broadcast_shapes(*shapes), "bool"))


@case(ALL, "SELECT_V2")
def select(m, kind):
    shapes = broadcastable(m, 3)
    y = m.value(np.broadcast_shapes(*shapes))
    return m.add(kind, [m.input(shapes[0], "bool"), *(m.input(shape, like=y) for shape in shapes[1:])], y)


@case(ALL, "CAST")
def cast(m, kind):
    x = m.input(m.shape(), m.pick(m.type, m.type, "int32", "bool"))
    x.bounds = None if x.type == "bool" else (-100, 100)
    return m.add(kind, [x], m.value(x.shape, m.pick("float32", "int8", "int16", "int32"), scale=None, zero_point=0))
