"""TensorFlow Lite files to graphs, with the arithmetic that TFLite Micro gives them."""

from mcugen.frontend.tflite.reader import read
from mcugen.frontend.tflite.runtime import Runtime

__all__ = ["Runtime", "read"]
