"""Operators that pick or place elements by their index."""

import math

import numpy as np
import onnx

from mcugen.frontend.onnx.builder import count_of, dtype_of
from mcugen.frontend.onnx.call import Call, Mapper, Result
from mcugen.frontend.onnx.mappings.elementwise import cast_to
from mcugen.graph import Array


def _within(indices: Array, sizes: Array | int) -> Array:
    if ((indices < -sizes) | (indices >= sizes)).any():
        raise ValueError("an index is out of range")
    return np.asarray(indices % sizes)


def _gather(call: Call) -> Result:
    if not call.are_constant(1):
        return None
    axis, shape = call.axis(), call.x.shape
    indices = _within(call.constant(1), shape[axis])
    steps = np.unique(np.diff(indices.ravel())).tolist() or [1]
    if len(steps) > 1 or steps[0] < 1:
        return None
    taken = call.builder.slice(call.x, {axis: slice(int(indices.min()), int(indices.max()) + 1, steps[0])})
    return call.builder.reshape(taken, (*shape[:axis], *indices.shape, *shape[axis + 1 :]))


def _scatter_nd(call: Call) -> Result:
    """PyTorch writes `x[a:b] = y` with an index for every element. One unbroken span needs no table."""
    if not call.are_constant(1):
        return None
    builder, (x, _, updates), indices = call.builder, call.operands(), call.constant(1)
    depth = indices.shape[-1]
    if tuple(updates.shape) != (*indices.shape[:-1], *x.shape[depth:]):
        raise ValueError("the updates do not fit the indices")
    rows = np.ravel_multi_index(
        tuple(_within(indices, np.array(x.shape[:depth])).reshape(-1, depth).T), x.shape[:depth]
    )
    if call.attributes.get("reduction", "none") != "none" or not rows.size or (np.diff(rows) != 1).any():
        return None
    flat, start = builder.reshape(x, (count_of(x),)), int(np.min(rows)) * math.prod(x.shape[depth:])
    before, after = (builder.slice(flat, {0: cut}) for cut in (slice(start), slice(start + count_of(updates), None)))
    return builder.reshape(builder.concat([before, builder.reshape(updates, (count_of(updates),)), after], 0), x.shape)


def _one_hot(call: Call) -> Result:
    builder, depth, shape = call.builder, int(call.constant(1).item()), call.x.shape
    axis = call.axis(rank=len(shape) + 1)
    indices = builder.reshape(cast_to(call, call.x, "int64"), (*shape[:axis], 1, *shape[axis:]))
    positions = np.arange(depth).reshape(-1, *[1] * (len(shape) - axis))
    is_hot = call.op("Or", call.op("Equal", indices, positions), call.op("Equal", indices, positions - depth))
    return call.op("Where", is_hot, *(builder.pick(call.operand(2), 0, position) for position in (1, 0)))


def _trilu(call: Call) -> Result:
    rows, columns = call.x.shape[-2:]
    diagonals, chosen = np.arange(columns) - np.arange(rows)[:, None], call.optional(1)
    comparison = "GreaterOrEqual" if call.attributes["upper"] else "LessOrEqual"
    is_kept = call.op(comparison, diagonals, np.array(0) if chosen is None else chosen)
    return call.op("Where", is_kept, call.x, np.zeros((), dtype_of(call.x)))


def _eye_like(call: Call) -> Result:
    element = call.attributes.get("dtype")
    dtype = onnx.helper.tensor_dtype_to_np_dtype(element) if element else dtype_of(call.x)
    return np.eye(call.x.shape[0], call.x.shape[1], call.attributes["k"], dtype)


def _reverse_sequence(call: Call) -> Result:
    shape, time_axis = call.x.shape, call.attributes["time_axis"]
    times = np.arange(shape[time_axis]).reshape((1, -1) if time_axis else (-1, 1))
    lengths = call.builder.reshape(call.operand(1), (shape[0], 1) if time_axis else (1, shape[1]))
    sources = call.op("Where", call.op("Less", times, lengths), call.op("Sub", lengths, times + 1), times)
    sources = call.builder.reshape(sources, (*shape[:2], *[1] * (len(shape) - 2)))
    return call.op("GatherElements", call.x, call.op("Expand", sources, np.array(shape)), axis=time_axis)


def _resize(call: Call) -> Result:
    if call.opset >= 11:
        return None
    scales = np.array(call.attributes["scales"], np.float32) if "scales" in call.attributes else call.constant(1)
    # The older operators had one rule for coordinates, and runtimes round up where they shrink.
    rounding = "floor" if (scales >= 1).all() else "ceil"
    settings = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": rounding}
    return call.op(
        "Resize", call.x, None, scales, mode=call.attributes["mode"].replace("bilinear", "linear"), **settings
    )


def _stft(call: Call) -> Result:
    builder, (batch, length, parts), window = call.builder, call.x.shape, call.optional(2)
    size = call.operand(2).shape[0] if call.optional(3) is None else int(call.constant(3).item())
    starts = np.arange(0, length - size + 1, int(call.constant(1).item()))
    frames = builder.reshape(
        call.op("Gather", call.x, starts[:, None] + np.arange(size), axis=1), (batch, len(starts), size, parts)
    )
    if window is not None:
        frames = call.op("Mul", frames, builder.reshape(window, (size, 1)))
    return call.op("DFT", frames, None, np.array(2), onesided=call.attributes["onesided"])


MAPPINGS: dict[str, Mapper] = {
    "EyeLike": _eye_like,
    "Gather": _gather,
    "OneHot": _one_hot,
    "Resize": _resize,
    "ReverseSequence": _reverse_sequence,
    "STFT": _stft,
    "Scatter": lambda call: call.op("ScatterElements", *call.operands(), axis=call.axis()),
    "ScatterND": _scatter_nd,
    "Trilu": _trilu,
    "Upsample": _resize,
}
