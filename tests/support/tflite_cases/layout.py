"""The operators that move values, and those that remember."""

import math

import numpy as np
from flatbuffers import flexbuffers

from tests.support.tflite_cases.registry import ALL, COMMON, FLOAT, broadcastable, case, result
from tests.support.tflite_models import Section

TANH = 4


def moved(m, kind, x, shape, *operands, **options):
    return m.add(kind, [x, *map(m.constant, operands)], m.value(shape, like=x), **options)


def any_axis(m, rank):
    return m.integer(-rank, rank - 1)


@case(ALL, "RESHAPE")
def reshape(m, kind):
    x = m.input(m.shape())
    return moved(m, kind, x, (x.shape[-1], math.prod(x.shape[:-1])), (x.shape[-1], -1))


@case(ALL, "SQUEEZE")
def squeeze(m, kind):
    x = m.input((1, 3, 1, 2))
    axes, shape = m.pick(((), (3, 2)), ((-2,), (1, 3, 2)))
    return moved(m, kind, x, shape, SqueezeDims=axes)


@case(ALL, "EXPAND_DIMS")
def expand_dims(m, kind):
    x = m.input(m.shape(3))
    axis = any_axis(m, 4)
    return moved(m, kind, x, np.expand_dims(np.zeros(x.shape), axis).shape, [axis])


@case(ALL, "TRANSPOSE")
def transpose(m, kind):
    x = m.input(m.shape(m.integer(2, 5)))
    order = m.rng.permutation(len(x.shape))
    return moved(m, kind, x, np.take(x.shape, order), order)


@case(ALL, "CONCATENATION", "PACK")
def join(m, kind):
    x = m.input(m.shape())
    axis = any_axis(m, len(x.shape) + (kind == "PACK"))
    parts = [x]
    for _ in range(m.integer(0, 2)):
        shape = list(x.shape)
        if kind != "PACK":
            shape[axis] = m.integer(1, 3)
        parts.append(m.pick(m.input, m.random_constant)(shape, like=x))
    shape = (np.stack if kind == "PACK" else np.concatenate)([np.zeros(part.shape) for part in parts], axis).shape
    return m.add(
        kind, parts, m.value(shape, like=x), Axis=axis, **{"ValuesCount": len(parts)} if kind == "PACK" else {}
    )


@case(ALL, "SPLIT", "SPLIT_V", "UNPACK")
def split(m, kind):
    shape, count = list(m.shape(m.integer(2, 4))), m.integer(1, 3)
    axis = any_axis(m, len(shape))
    sizes = {"SPLIT": [shape[axis]] * count, "SPLIT_V": m.shape(count), "UNPACK": [1] * count}[kind]
    shape[axis] = sum(sizes)
    x, parts = m.input(shape), np.split(np.zeros(shape), np.cumsum(sizes)[:-1], axis)
    if kind == "UNPACK":
        return m.add(kind, [x], [m.value(part.squeeze(axis).shape, like=x) for part in parts], Num=count, Axis=axis)
    operands = [m.constant(axis), x] if kind == "SPLIT" else [x, m.constant([-1, *sizes[1:]]), m.constant(axis)]
    return m.add(kind, operands, [m.value(part.shape, like=x) for part in parts], NumSplits=count)


@case(ALL, "SLICE")
def slice_(m, kind):
    x = m.input(m.shape(largest=5))
    starts = [m.integer(0, size - 1) for size in x.shape]
    rests = np.subtract(x.shape, starts)
    sizes = np.array([m.pick(-1, m.integer(1, rest)) for rest in rests])
    return moved(m, kind, x, np.where(sizes < 0, rests, sizes), starts, sizes)


@case(ALL, "STRIDED_SLICE")
def strided_slice(m, kind):
    x = m.input(m.shape(largest=6))
    entries, masks, shape = [], dict.fromkeys(("BeginMask", "EndMask", "ShrinkAxisMask"), 0), []
    for axis, size in enumerate(x.shape):
        if axis and m.pick(False, False, True):
            masks["ShrinkAxisMask"] |= 1 << axis
            index = any_axis(m, size)
            entries.append((index, index + 1, 1))
            continue
        taken = ()
        while not taken:
            start, stop = (m.pick(None, m.integer(-size - 1, size + 1)) for _ in range(2))
            step = m.pick(1, 1, 2, -1, -3)
            taken = range(size)[start:stop:step]
        masks["BeginMask"] |= (start is None) << axis
        masks["EndMask"] |= (stop is None) << axis
        entries.append((start or 0, stop or 0, step))
        shape.append(len(taken))
    return moved(m, kind, x, shape, *zip(*entries, strict=True), **masks)


@case(ALL, "REVERSE_V2")
def reverse(m, kind):
    x = m.input(m.shape(3))
    return moved(m, kind, x, x.shape, m.pick([0], [-1], [1, 2]))


@case(COMMON, "MIRROR_PAD")
@case(ALL, "PAD", "PADV2")
def pad(m, kind):
    x, mode = m.input(m.shape()), m.pick(0, 1)
    widths = np.array([[m.integer(0, size - 1 + mode) for _ in range(2)] for size in x.shape])
    operands = [x, m.constant(widths), *[m.random_constant((1,), like=x)] * (kind == "PADV2")]
    return m.add(kind, operands, m.value(widths.sum(1) + x.shape, like=x), **{"Mode": mode} if "MIRROR" in kind else {})


@case(COMMON, "DEPTH_TO_SPACE", "SPACE_TO_DEPTH")
def depth_and_space(m, kind):
    (batch, height, width, depth), block = m.shape(4, 3), m.integer(1, 3)
    shapes = (batch, height, width, depth * block**2), (batch, height * block, width * block, depth)
    source, shape = shapes if kind == "DEPTH_TO_SPACE" else shapes[::-1]
    return moved(m, kind, m.input(source), shape, BlockSize=block)


@case(COMMON, "BATCH_TO_SPACE_ND", "SPACE_TO_BATCH_ND")
def batch_and_space(m, kind):
    count, batch, depth = m.pick(1, 2), m.pick(1, 2), m.pick(1, 3)
    block, sizes = np.array(m.shape(count, 3)), np.array(m.shape(count)) + 2
    # TFLite Micro pads with whatever its memory holds.
    margins = m.rng.integers(0, 2, (count, 2)) * (kind == "BATCH_TO_SPACE_ND")
    shapes = (batch * block.prod(), *sizes, depth), (batch, *(sizes * block - margins.sum(1)), depth)
    source, shape = shapes if kind == "BATCH_TO_SPACE_ND" else shapes[::-1]
    return moved(m, kind, m.input(source), shape, block, margins)


@case(COMMON, "RESIZE_BILINEAR")
@case(ALL, "RESIZE_NEAREST_NEIGHBOR")
def resize(m, kind):
    x, size = m.input(m.shape(4, 5)), m.shape(2, 11)
    options = m.pick({}, {"AlignCorners": True}, {"HalfPixelCenters": True})
    return moved(m, kind, x, (x.shape[0], *size, x.shape[3]), size, **options)


@case(COMMON, "GATHER")
def gather(m, kind):
    x = m.input(m.shape())
    axis = m.integer(0, len(x.shape) - 1)
    shared, own = m.integer(0, axis), m.shape(m.pick(1, 2), 3)
    indices = m.pick(m.input, m.random_constant)(x.shape[:shared] + own, "int32", bounds=(0, x.shape[axis] - 1))
    y = m.value(x.shape[:axis] + own + x.shape[axis + 1 :], like=x)
    return m.add(kind, [x, indices], y, Axis=axis, BatchDims=shared)


@case(COMMON, "GATHER_ND")
def gather_nd(m, kind):
    x, own = m.input(m.shape()), m.shape(m.pick(1, 2), 3)
    count = m.integer(1, len(x.shape))
    indices = m.input((*own, count), "int32", bounds=(0, np.array(x.shape[:count]) - 1))
    return m.add(kind, [x, indices], m.value(own + x.shape[count:], like=x))


@case(COMMON, "EMBEDDING_LOOKUP")
def embedding_lookup(m, kind):
    table = m.random_constant(m.shape(m.pick(2, 3), 6), zero_point=0)
    indices = m.input(m.shape(1), "int32", bounds=(0, table.shape[0] - 1))
    shape = indices.shape + table.shape[1:]
    return m.add(kind, [indices, table], m.pick(m.value(shape, like=table), m.value(shape, "float32")))


@case(ALL, "DYNAMIC_UPDATE_SLICE")
def dynamic_update_slice(m, kind):
    x = m.input(m.shape(m.integer(1, 3)))
    update = m.input([m.integer(1, size) for size in x.shape], like=x)
    starts = m.pick(m.input, m.random_constant)((len(x.shape),), "int32", bounds=(-1, 4))
    return m.add(kind, [x, update, starts], m.value(x.shape, like=x))


@case(ALL, "BROADCAST_TO")
def broadcast_to(m, kind):
    first, second = broadcastable(m)
    shape = (2, *np.broadcast_shapes(first, second))
    return moved(m, kind, m.input(first or (1,)), shape, shape)


@case(COMMON, "FILL")
def fill(m, kind):
    x, shape = m.input(()), m.shape()
    return m.add(kind, [m.constant(shape), x], m.value(shape, like=x))


@case(COMMON, "ZEROS_LIKE")
def zeros_like(m, kind):
    x = m.input(m.shape())
    return moved(m, kind, x, x.shape)


@case(FLOAT, "SHAPE", "BROADCAST_ARGS")
def shapes(m, kind):
    shape = m.add("SHAPE", [m.input((*m.shape(2), 1))], m.value((3,), "int32"), OutType=2)
    return shape if kind == "SHAPE" else m.add(kind, [shape, m.constant([5])], m.value((3,), "int32"))


@case(ALL, "UNIDIRECTIONAL_SEQUENCE_LSTM")
def lstm(m, kind):
    (batch, times, depth, units), is_time_major = m.shape(4), m.pick(0, 1)
    x = m.input((*(batch, times)[:: -1 if is_time_major else 1], depth))
    hidden = result(m, (batch, units), 1)
    hidden.is_variable = True
    fields = {"type": "int16", "scale": 2.0 ** m.integer(-15, -9)} if x.scale else {}
    cell = m.value(hidden.shape, is_variable=True, **fields)
    weights = [m.weights((units, size), per_channel=False) for size in (depth, units) for _ in range(4)]
    biases = [m.bias(x, matrix) for matrix in weights[:4]]
    operands = [x, *weights, *[None] * 3, *biases, None, None, hidden, cell, *[None] * 4]
    options = {"FusedActivationFunction": TANH, "CellClip": m.pick(0.0, 0.7, 10.0), "TimeMajor": is_time_major}
    return m.add(kind, operands, m.value((*x.shape[:2], units), like=hidden), **options)


@case(COMMON, "SVDF")
def svdf(m, kind):
    batch, depth, units, rank, memory = m.shape(5, 3)
    x, type = m.input((batch, depth)), m.pick("int8", "int16") if m.type == "int8" else m.type
    history = m.value((batch, units * rank * memory), type, span=8, is_variable=True)
    weights = m.weights((units * rank, depth), per_channel=False)
    time_weights = m.weights((units * rank, memory), per_channel=False, type=type)
    if type == "int16":  # Or the sums would overflow.
        time_weights.data, time_weights.scale = time_weights.data >> 4, time_weights.scale * 16
    operands = [x, weights, time_weights, m.bias(history, time_weights, units, "int32"), history]
    return m.add(kind, operands, result(m, (batch, units), 12), Rank=rank, FusedActivationFunction=m.pick(0, 1, TANH))


@case(COMMON, "VAR_HANDLE", "READ_VARIABLE", "ASSIGN_VARIABLE", "CALL_ONCE")
def variable(m, kind):
    """A streaming layer's history."""
    x, length = m.input((1, 1, 3)), m.integer(1, 3)

    def handle(section):
        return m.add("VAR_HANDLE", [], m.value((), "resource"), section=section, SharedName=x.name)

    if not m.others:
        m.others.append(Section())
        m.add("CALL_ONCE", [], InitSubgraphIndex=1)
    initial = m.random_constant((1, length, 3), like=x)
    m.add("ASSIGN_VARIABLE", [handle(m.others[0]), initial], section=m.others[0])
    resource = handle(m.main)
    history = m.add("READ_VARIABLE", [resource], m.value(initial.shape, like=x))
    y = m.add("CONCATENATION", [history, x], m.value((1, length + 1, 3), like=x), Axis=1)
    m.add("ASSIGN_VARIABLE", [resource, moved(m, "SLICE", y, initial.shape, (0, 1, 0), initial.shape)])
    return y


@case(FLOAT, "TFLite_Detection_PostProcess")
def detection(m, kind):
    count, classes, limit, is_regular = 30, m.integer(1, 3), m.integer(1, 5), m.pick(False, True)
    offsets, scores = m.input((1, count, 4)), m.input((1, count, classes + m.pick(0, 1)), bounds=(0, 1))
    anchors = m.random_constant((count, 4), bounds=((0, 0, 0.1, 0.1), (1, 1, 0.5, 0.5)))
    options = {
        "max_detections": limit,
        "max_classes_per_detection": 1,
        "num_classes": classes,
        "nms_iou_threshold": 0.1,
    }
    options |= {"y_scale": 10.0, "x_scale": 8.0, "h_scale": 5.0, "w_scale": 4.0, "use_regular_nms": is_regular}
    # In its quick mode TFLite Micro leaves unused results as they were, so there it has to find enough.
    options |= {"detections_per_class": m.integer(1, 3), "nms_score_threshold": m.pick(0.1, 0.95) * is_regular}
    results = [m.value(shape) for shape in ((1, limit, 4), (1, limit), (1, limit), (1,))]
    return m.add(kind, [offsets, scores, anchors], results, custom=bytes(flexbuffers.Dumps(options)))
