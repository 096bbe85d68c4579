"""The limits of the Armv6-M kernels: sums that share a word, and requantization by estimate."""

import numpy as np
import pytest

from mcugen.backend.compiler import compile_graph
from mcugen.backend.library import Goal, Options
from mcugen.graph.operators import NO_CLAMP, Clamp, Window
from mcugen.targets.cpus import CPUS
from tests.backend.test_rounding import with_parameters
from tests.support.c_library import assert_matches_reference, random_samples
from tests.support.networks import RELU, SAME_3X3, Network

CPU = "cortex-m0plus"
CLAMPS = (NO_CLAMP, RELU, Clamp(-20.0, 35.0))


def variants(graph):
    return {layer.variant for layer in compile_graph(graph, "net", "test", CPUS[CPU]).layers}


def test_the_estimate_is_exact_for_every_sum_of_16_bits():
    def counting(weights, biases, factors):
        weights[:] = (1, 127, 127, 2)
        biases[:] = (0, 0, 0, 0, 9000, 70000, -300000, 2**20)
        factors[:] = (0.3, 2**-7, 3 * 2**-10, 0.0041, 0.0013, 0.00037, 0.00011, 1.7e-5)

    net = Network()
    for clamp in CLAMPS:
        net.conv(net.input(1, 256, 256, 4), 8, clamp=clamp)
    graph = with_parameters(net, counting)
    low, high = np.meshgrid(*[np.arange(-128, 128, dtype="int8")] * 2)
    assert variants(graph) == {"thumb1_6x1"}
    assert_matches_reference(graph, CPU, [[np.stack([low, high, high, high], axis=-1)[None]] * len(CLAMPS)])


@pytest.mark.parametrize("goal", [Goal.SPEED, Goal.FLASH])
def test_sums_at_the_edge_of_their_bits(goal):
    """32 weights of 127 and one of 48 reach 2^20 - 16. More than that must go in chunks."""

    def heavy(weights, biases, factors):
        weights[:], biases[:], factors[:] = 127, 0, 0.012 / weights.shape[-1] / 4
        weights[..., 0] = 48 + (weights.shape[-1] > 33)
        weights[..., 1] *= weights.shape[-1] != 34
        weights[1::2] *= -1

    net = Network()
    for depth in (33, 34, 67, 150):
        net.conv(net.input(1, 8, 8, depth), 4, clamp=NO_CLAMP)
    graph = with_parameters(net, heavy)
    pixels = np.where(np.random.default_rng(0).integers(2, size=(1, 8, 8, 1)), 127, -128).astype("int8")
    extremes = [np.broadcast_to(pixels, x.shape) for x in graph.inputs]
    assert variants(graph) == {"thumb1_6x1"}
    assert_matches_reference(graph, CPU, [extremes, *random_samples(graph, 1)], options=Options(goal))


def test_shapes_beyond_the_reach_of_an_immediate():
    net = Network()
    net.conv(net.input(1, 2, 5, 3), 300)
    net.conv(net.input(1, 4, 90, 3), 4, SAME_3X3)
    net.depthwise(net.input(1, 3, 8, 301))
    net.depthwise(net.input(1, 30, 1, 20), Window((15, 1), padding=((14, 0), (0, 0))))
    net.depthwise(net.input(1, 70, 2, 40), Window((65, 2)))
    net.depthwise(net.input(1, 2, 300, 4), Window((1, 2), dilation=(1, 270)))
    net.depthwise(net.input(1, 2, 3, 4), Window((2, 2), padding=((4, 4), (9, 9))))
    graph = net.graph(*(node.output for node in net.nodes))
    assert variants(graph) == {"thumb1_6x1", "thumb1_strips"}
    assert_matches_reference(graph, CPU)
