import pytest

from mcugen import frontend, samples
from mcugen.quantize.options import QuantizeOptions
from mcugen.quantize.quantizer import quantize
from tests.support.float_models import error_db


@pytest.mark.parametrize(
    ("file", "data", "least_db"), [("zoo_mnist.onnx", "mnist", 39), ("mlperf_kws_f32.onnx", "kws", 27)]
)
def test_int8_stays_near_float_on_test_data(shared, file, data, least_db):
    graph = frontend.load(shared / "models" / file)
    specs = [samples.InputSpec("x", graph.inputs[0].shape)]
    calibration, test = (samples.read(shared / "data" / f"{data}.{part}.npz", specs) for part in ("calib", "test"))
    assert error_db(graph, quantize(graph, QuantizeOptions(), calibration), test) >= least_db
