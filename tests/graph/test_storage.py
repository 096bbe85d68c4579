import dataclasses
import json

import numpy as np
import pytest

from mcugen.errors import InputError
from mcugen.graph import DType, State, Tensor, operators, storage
from tests.support.networks import RELU, SAME_3X3, Network


def graph(seed=0):
    net = Network(seed)
    x, held = net.input(1, 4, 4, 2), net.input(1, 4, 4, 3)
    y = net.add(net.conv(x, 3, SAME_3X3, clamp=RELU), held)
    z = net.add_node(operators.Foreign(b"\x00\xff"), [y], Tensor('"\n\ud800', (), DType.BOOL))
    return net.graph(z, states=[State(held, y, Tensor.constant("start", np.ones(held.shape, "int8")))])


def test_a_graph_comes_back_as_it_was():
    original = graph()
    loaded = storage.load(storage.dump(original))
    for before, after in zip(original.nodes, loaded.nodes, strict=True):
        assert (before.name, before.operator) == (after.name, after.operator)
        for old, new in zip(before.inputs + before.outputs, after.inputs + after.outputs, strict=True):
            np.testing.assert_equal(dataclasses.astuple(old), dataclasses.astuple(new))
    (state,) = loaded.states
    assert (state.current, state.updated) == (loaded.nodes[1].inputs[1], loaded.nodes[1].output)
    assert state.initial.value.all()
    assert storage.dump(loaded) == storage.dump(original)


def test_the_id_follows_the_contents():
    changed = graph()
    assert storage.dump(changed).model_id == storage.dump(graph()).model_id
    changed.nodes[0].inputs[1].value.flat[5] ^= 1
    assert storage.dump(changed).model_id != storage.dump(graph()).model_id


@pytest.mark.parametrize(
    ("damage", "code"),
    [
        (lambda text: json.dumps({**json.loads(text), "version": 2}), "newer-format"),
        (lambda text: text.replace('"Conv"', '"Fourier"'), "newer-format"),
        (lambda text: text.replace('"Conv"', '"math"'), "newer-format"),
        (lambda text: text.replace("constant_0", "constant_99"), "damaged-graph"),
        (lambda text: text[:200], "damaged-graph"),
    ],
)
def test_other_files_are_refused(damage, code):
    stored = storage.dump(graph())
    with pytest.raises(InputError) as caught:
        storage.load(stored._replace(structure=damage(stored.structure.decode()).encode()))
    assert caught.value.code == code
