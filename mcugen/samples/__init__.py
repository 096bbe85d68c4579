"""Reads the user's data: arrays, tables, raw files and images."""

from mcugen.samples.reader import read
from mcugen.samples.samples import InputSpec, SampleOptions, Samples

__all__ = ["InputSpec", "SampleOptions", "Samples", "read"]
