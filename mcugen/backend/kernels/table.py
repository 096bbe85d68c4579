"""The kernel generator of each operator."""

from collections.abc import Callable

from mcugen.backend.kernel import KernelBuilder
from mcugen.backend.kernels import copy
from mcugen.graph import operators

GENERATORS: dict[type[operators.Operator], Callable[[KernelBuilder], None]] = {
    operators.Reshape: copy.emit,
}
