from dataclasses import replace

import numpy as np
import pytest

from mcugen.graph.operators import NO_CLAMP, AveragePool, Window
from mcugen.passes.constant_channels import remove_constant_channels
from mcugen.reference import Interpreter
from tests.support.c_library import random_samples
from tests.support.networks import POINTWISE, SAME_3X3, Network

DEAD = (1, 2, 6)


def widths_after_the_pass(graph, multiple=1):
    """Also checks that the results are the same."""
    narrowed = remove_constant_channels(graph, multiple)
    for sample in random_samples(graph):
        np.testing.assert_equal(Interpreter(narrowed).run(sample), Interpreter(graph).run(sample))
    return [node.output.shape[-1] for node in narrowed.nodes]


def first_layer(net, biases):
    """Eight channels, of which those in DEAD have no weights and these biases."""
    x = net.conv(net.input(1, 6, 5, 4), 8, dead=DEAD)
    net.nodes[0].inputs[2].value[list(DEAD)] = biases
    return x


@pytest.mark.parametrize(("multiple", "kept"), [(1, 5), (2, 6), (4, 8)])
def test_constants_fold_into_the_next_bias(multiple, kept):
    net = Network()
    x = net.depthwise(first_layer(net, [4000, -4000, 9000]), Window((3, 3)))
    x = net.reshape(net.pool(x, AveragePool(Window((4, 3)))), 1, 8)
    assert widths_after_the_pass(net.graph(net.dense(x, 3, NO_CLAMP)), multiple) == [kept] * 4 + [3]


def test_only_real_zero_folds_through_padding():
    net = Network()
    graph = net.graph(net.conv(first_layer(net, [4000, -4000, 9000]), 3, SAME_3X3, clamp=NO_CLAMP))
    assert widths_after_the_pass(graph) == [7, 3]


def test_a_constant_that_padding_makes_uneven_stays():
    net = Network()
    x = net.depthwise(first_layer(net, [9000, -4000, 9000]), clamp=NO_CLAMP)
    assert widths_after_the_pass(net.graph(net.conv(x, 3, POINTWISE, clamp=NO_CLAMP))) == [7, 7, 3]


def test_a_bias_that_no_input_can_overcome_makes_a_constant():
    net = Network()
    x = net.conv(net.input(1, 2, 2, 4), 8)
    net.nodes[0].inputs[2].value[:2] = (-(2**28), 2**28)
    assert widths_after_the_pass(net.graph(net.conv(x, 3, clamp=NO_CLAMP))) == [6, 3]


def test_unread_channels_go_and_so_do_those_that_only_fed_them():
    net = Network()
    y = net.dense(net.dense(net.dense(net.input(1, 4), 5), 6), 2, NO_CLAMP)
    net.nodes[2].inputs[1].value[:, 3:] = 0
    net.nodes[1].inputs[1].value[:3, 0] = 0
    assert widths_after_the_pass(net.graph(y)) == [4, 3, 2]


def test_channels_that_something_else_needs_stay():
    net = Network()
    x = first_layer(net, 0)
    graph = net.graph(net.conv(x, 3))
    assert widths_after_the_pass(replace(graph, outputs=(*graph.outputs, x))) == [8, 3]
