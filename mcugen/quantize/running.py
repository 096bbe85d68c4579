"""Runs graphs on samples, one at a time, so that memory does not depend on how many there are."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from mcugen.graph import Array, Graph, Node, Tensor
from mcugen.quantize.progress import SILENT, Progress
from mcugen.reference import Interpreter, evaluate, to_real, to_stored
from mcugen.samples import Samples

Values = dict[Tensor, Array]


def traces(graph: Graph, samples: Samples, progress: Progress = SILENT, description: str = "") -> Iterator[Values]:
    """Every tensor's stored value for each sample, in order from one reset. The samples are in real units."""
    interpreter = Interpreter(graph)
    for row in progress.track(range(samples.count), description):
        inputs = zip(samples.inputs, graph.inputs, strict=True)
        yield interpreter.trace([to_stored(values[row], tensor) for values, tensor in inputs])


def real_value(tensor: Tensor, values: Mapping[Tensor, Array]) -> Array:
    stored = tensor.value if tensor.is_constant else values[tensor]
    return to_real(stored, tensor) if tensor.quantization else stored


def real_outputs(graph: Graph, samples: Samples, progress: Progress = SILENT, description: str = "") -> list[Array]:
    """For each output, [samples, *its shape]."""
    rows = [
        [real_value(tensor, values) for tensor in graph.outputs]
        for values in traces(graph, samples, progress, description)
    ]
    return [np.stack(column) for column in zip(*rows, strict=True)]


def some(graph: Graph, samples: Samples, most: int) -> Samples:
    """A stateful graph needs its samples in unbroken order."""
    return samples.take(slice(most)) if graph.states else samples.spread(most)


class LayerwiseRun:
    """Takes a few samples through a graph together, one node at a time, and keeps only the live values."""

    def __init__(self, graph: Graph, sources: Sequence[Array]) -> None:
        """`sources` has [samples, *shape] for each of `graph.sources`, in real units."""
        self._graph = graph
        self._count = len(sources[0])
        self.values = {tensor: to_stored(real, tensor) for tensor, real in zip(graph.sources, sources, strict=True)}

    def advance(self, node: Node, stand_in: Node | None = None) -> None:
        """Runs `node`, or in its place one that differs only in its constants."""
        running = stand_in or node
        for tensor in node.outputs:
            self.values[tensor] = np.empty((self._count, *tensor.shape), tensor.dtype.value)
        for row in range(self._count):
            inputs = [tensor.value if tensor.is_constant else self.values[tensor][row] for tensor in running.inputs]
            for tensor, result in zip(node.outputs, evaluate(running, inputs), strict=True):
                self.values[tensor][row] = result
        for tensor in node.inputs:
            if self._graph.consumers(tensor)[-1] is node:
                self.values.pop(tensor, None)
