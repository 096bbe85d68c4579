"""Measures a quantized graph against the float one."""

from dataclasses import dataclass

import numpy as np

from mcugen.graph import Array, Graph, Tensor
from mcugen.quantize.conversion import Conversion
from mcugen.quantize.metrics import accuracy, decibels, energies, sqnr_db
from mcugen.quantize.progress import SILENT, Progress
from mcugen.quantize.running import real_value, traces
from mcugen.samples import Samples


@dataclass(frozen=True)
class Comparison:
    expected: list[Array]
    actual: list[Array]
    """For each output, [samples, *its shape] in real units."""
    labels: Array | None

    @property
    def sqnr_db(self) -> float:
        """Of the worst output."""
        return min(map(sqnr_db, self.expected, self.actual))

    @property
    def accuracy_drop(self) -> float:
        """In percentage points, by the first output."""
        assert self.labels is not None
        return round(100 * (accuracy(self.expected[0], self.labels) - accuracy(self.actual[0], self.labels)), 9)


def layer_errors(conversion: Conversion, samples: Samples, progress: Progress = SILENT) -> dict[str, float]:
    """The signal to noise ratio of each layer's result, by its name. It includes the error of the layers before."""
    totals = {node: np.zeros(2) for node in conversion.origins}
    runs = traces(conversion.original, samples, progress, "Comparing layers"), traces(conversion.graph, samples)
    for exact, stored in zip(*runs, strict=True):
        for node, origin in conversion.origins.items():
            for wanted, given in zip(origin.outputs, node.outputs, strict=True):
                totals[node] += energies(exact[wanted], real_value(given, stored))
    return {node.name: decibels(*total) for node, total in totals.items()}


def largest_activation(graph: Graph) -> int:
    tensors: list[Tensor] = [*graph.sources, *(tensor for node in graph.nodes for tensor in node.outputs)]
    return max(tensor.nbytes for tensor in tensors)


def constant_bytes(graph: Graph) -> int:
    return sum(
        tensor.nbytes for tensor in {tensor for node in graph.nodes for tensor in node.inputs if tensor.is_constant}
    )
