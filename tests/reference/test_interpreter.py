"""What the reference does beyond TFLite's operators, which tests/frontend holds against TFLite Micro."""

import numpy as np
import pytest

from mcugen.graph import DType, Graph, Node, Quantization, State, Tensor
from mcugen.graph.operators import AveragePool, Binary, Take, Window
from mcugen.reference import Interpreter, evaluate, to_real, to_stored


def int8(shape, scale=0.5, zero_point=10):
    return Tensor("t", shape, DType.INT8, Quantization((scale,), zero_point))


def test_quantizing_rounds_halves_away_and_saturates():
    real = [0.25, -0.25, 0.2499999, 1e30, -np.inf, np.nan]
    assert to_stored(real, int8((6,))).tolist() == [11, 9, 10, 127, -128, -128]


def test_a_scale_for_each_channel():
    weights = Tensor("w", (2, 2), DType.INT8, Quantization((0.5, 2.0)))
    assert to_real([[1, 2], [3, 4]], weights).tolist() == [[0.5, 1], [6, 8]]
    assert to_stored([[0.5, 1], [6, 8]], weights).tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize(("counts_padding", "expected"), [(False, [50, 40]), (True, [30, 40])])
def test_padding_counts_as_real_zero(counts_padding, expected):
    x = int8((1, 1, 2, 1))
    pool = AveragePool(Window((1, 2), padding=((0, 0), (1, 0))), counts_padding=counts_padding)
    (y,) = evaluate(Node("pool", pool, (x,), (int8(x.shape),)), [np.int8([50, 30]).reshape(x.shape)])
    assert y.ravel().tolist() == expected


def test_an_index_outside_the_axis_counts_as_the_nearest():
    node = Node("take", Take(0), (int8((3,)), Tensor("i", (2,), DType.INT32)), (int8((2,)),))
    assert evaluate(node, [np.int8([7, 8, 9]), np.int32([-1, 3])])[0].tolist() == [7, 9]


def test_state_starts_from_its_initial_value_after_each_reset():
    x, total, updated = (Tensor(name, (1,), DType.FLOAT32) for name in ("x", "total", "updated"))
    state = State(total, updated, Tensor.constant("start", np.float32([100])))
    interpreter = Interpreter(Graph((x,), (updated,), (Node("add", Binary("add"), (x, total), (updated,)),), (state,)))
    for _ in range(2):
        assert [interpreter.run([np.float32([1])])[0].item() for _ in range(2)] == [101, 102]
        interpreter.reset()


def test_floats_are_never_cast_into_an_integer_input():
    x = int8((1,))
    with pytest.raises(TypeError):
        Interpreter(Graph((x,), (x,), ())).run([np.float32([0.5])])
