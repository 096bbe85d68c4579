"""Runs a graph in NumPy. Integer results are TensorFlow Lite Micro's; no arithmetic is shared with the backend."""

from mcugen.reference.interpreter import Interpreter, evaluate
from mcugen.reference.units import to_real, to_stored

__all__ = ["Interpreter", "evaluate", "to_real", "to_stored"]
