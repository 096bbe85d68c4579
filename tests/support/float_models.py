"""Float models and samples for the quantizer's tests."""

import numpy as np

from mcugen.quantize.metrics import sqnr_db
from mcugen.quantize.running import real_outputs
from mcugen.samples import Samples
from tests.support.onnx_models import save

CLASSIFIER = """
    [first] a = Conv <pads = [1, 1, 1, 1]> (x, w1, b1)
    b = Relu (a)
    [second] c = Conv <pads = [1, 1, 1, 1], group = 8> (b, w2, b2)
    d = Relu (c)
    [pool] e = GlobalAveragePool (d)
    f = Flatten (e)
    [head] g = Gemm (f, w3)
    [softmax] y = Softmax (g)
"""


def save_classifier(folder, spread=1.0, body=CLASSIFIER):
    """Its first layer's channels differ in size by up to `spread`, which the second layer undoes."""
    rng, sizes = np.random.default_rng(2), np.geomspace(1, 1 / spread, 8).reshape(8, 1, 1, 1)
    w1, w2 = rng.normal(0, 0.3, (8, 3, 3, 3)) * sizes, rng.normal(0, 0.4, (8, 1, 3, 3)) / sizes
    return save(folder, "float[1, 3, 6, 5] x", body, w1=w1, b1=sizes.ravel() / 10, w2=w2, b2=(8,), w3=(8, 4))


def normal_samples(graph, count=64, seed=0):
    """Each has a level of its own in each channel, so that averages differ too."""
    rng = np.random.default_rng(seed)
    shapes = [(count, *tensor.shape) for tensor in graph.inputs]
    levels = [rng.normal(size=(*shape[:3], *[1] * (len(shape) - 3))) for shape in shapes]
    return Samples(
        tuple((rng.normal(size=shape) + level).astype("f4") for shape, level in zip(shapes, levels, strict=True))
    )


def error_db(graph, quantized, samples=None):
    """Of the worst output, on samples that calibration has not seen."""
    samples = samples or normal_samples(graph, seed=1)
    return min(map(sqnr_db, real_outputs(graph, samples), real_outputs(quantized.graph, samples)))
