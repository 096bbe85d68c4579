import numpy as np
import pytest

from mcugen import frontend
from mcugen.errors import InputError
from tests.support.onnx_models import assert_matches_source, kinds, save

CELLS = {
    "lstm": ("LSTM", 4, ""),
    "lstm, clipped": ("LSTM", 4, ', clip=0.4, direction="reverse"'),
    "lstm, as Keras had it": ("LSTM", 4, ', activations=["HardSigmoid","Tanh","Softsign"]'),
    "lstm, both ways": ("LSTM", 4, ', direction="bidirectional"'),
    "gru": ("GRU", 3, ""),
    "gru, as PyTorch has it": ("GRU", 3, ', linear_before_reset=1, direction="bidirectional"'),
    "rnn": ("RNN", 1, ', activations=["Relu"]'),
}


@pytest.mark.parametrize("name", CELLS)
def test_recurrent_layers_are_loops(name, tmp_path):
    operator, gates, attributes = CELLS[name]
    ways, is_lstm = 1 + ("bidirectional" in attributes), operator == "LSTM"
    outputs, extras = ("y, h, c", ", c0, p") if is_lstm else ("y, h", "")
    body = f'{outputs} = {operator}<hidden_size=5{attributes}>(x, w, r, b, "", h0{extras})'
    weights = {"w": (ways, gates * 5, 3), "r": (ways, gates * 5, 5), "b": (ways, gates * 10)}
    weights |= {"c0": (ways, 2, 5), "p": (ways, 15)} if is_lstm else {}
    path = save(tmp_path, f"float[6,2,3] x, float[{ways},2,5] h0", body, outputs, **weights)
    assert kinds(assert_matches_source(path))["Recurrent"] == ways
    assert_matches_source(path, in_c=False)


@pytest.fixture
def streaming(tmp_path):
    body = 'y, next = GRU<hidden_size=4>(x, w, r, "", "", state)'
    return save(tmp_path, "float[1,1,4] state, float[2,1,3] x", body, "next, y", w=(1, 12, 3), r=(1, 12, 4))


def test_a_state_leaves_the_interface_and_is_kept_between_runs(streaming):
    sample = [np.ones((2, 1, 3), "f")]
    graph = assert_matches_source(streaming, samples=[sample] * 3, states=(("state", "next"),))
    assert [tensor.name for tensor in (*graph.inputs, *graph.outputs)] == ["x", "y"]
    runtime = frontend.source_runtime(streaming, frontend.ImportOptions(states=(("state", "next"),)))
    first, second = runtime.run(sample), runtime.run(sample)
    assert not np.allclose(first, second)
    runtime.reset()
    np.testing.assert_array_equal(runtime.run(sample), first)


@pytest.mark.parametrize(
    ("states", "words"),
    [
        ([("stat", "next")], "no input named 'stat'.*'state', 'x'"),
        ([("state", "x")], "no output named 'x'"),
        ([("state", "y")], r"\[2, 1, 1, 4\], and cannot feed"),
        ([("state", "next")] * 2, "another --state"),
    ],
)
def test_a_wrong_state_is_refused(streaming, states, words):
    with pytest.raises(InputError, match=words):
        frontend.load(streaming, frontend.ImportOptions(states=tuple(states)))


def test_a_branch_on_a_shape_is_resolved(tmp_path):
    body = """size = Size(x) is_large = Greater(size, four)
        y = If(is_large) <then_branch = a () => (float[] p) { p = Relu(x) },
            else_branch = b () => (float[] q) { q = Det(x) }>"""
    assert kinds(assert_matches_source(save(tmp_path, "float[3,3] x", body, four=4), in_c=False)) == {"Clip": 1}


def test_a_branch_on_data_is_refused(tmp_path):
    body = """y = If(c) <then_branch = a () => (float[] p) { p = Relu(x) },
        else_branch = b () => (float[] q) { q = Neg(x) }>"""
    with pytest.raises(InputError, match=r"If .* where the condition depends on the data"):
        frontend.load(save(tmp_path, "float[3] x, bool c", body))


def test_sequences_and_a_counted_loop_leave_plain_nodes(tmp_path):
    body = """parts = SplitToSequence<axis=1, keepdims=0>(x) count = SequenceLength(parts) none = SequenceEmpty()
        sums = Loop(count, yes, none)
        <body = turn (int64 i, bool go, seq(float[]) before) => (bool on, seq(float[]) after) {
            on = Identity(go) part = SequenceAt(parts, i)
            scaled = Mul(part, w) after = SequenceInsert(before, scaled) }>
        y = ConcatFromSequence<axis=0, new_axis=1>(sums)"""
    graph = assert_matches_source(save(tmp_path, "float[2,3] x", body, yes=True, w=(2,)), in_c=False)
    assert kinds(graph) == {"Slice": 3, "Binary": 3, "Concat": 1}


def test_local_functions_are_inlined_with_their_attributes(tmp_path):
    functions = """<domain: "local", opset_import: ["" : 17]>
        Leak <slope> (a) => (b) { b = LeakyRelu<alpha: float = @slope>(a) }
        <domain: "local", opset_import: ["" : 17, "local" : 1]> Twice <s> (a) => (b) {
            c = local.Leak<slope: float = @s>(a) b = local.Leak<slope = 0.5>(c) }"""
    assert_matches_source(save(tmp_path, "float[9] x", "y = local.Twice<s = 0.3>(x)", functions=functions), in_c=False)


def test_a_function_that_calls_itself_is_refused(tmp_path):
    functions = '<domain: "local", opset_import: ["local" : 1]> Again (a) => (b) { b = local.Again(a) }'
    with pytest.raises(InputError, match="nest without end") as caught:
        frontend.load(save(tmp_path, "float[9] x", "y = local.Again(x)", functions=functions))
    assert len(caught.value.message) < 300
