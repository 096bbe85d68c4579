"""Which kernels that a C compiler vectorizes suit a layer."""

from mcugen.backend.isa.engine import Product
from mcugen.backend.isa.family import Engines, Family, Kernels
from mcugen.backend.isa.vector import depthwise, matmul
from mcugen.backend.library import Goal
from mcugen.backend.windows import Sweep
from mcugen.graph.operators import Clamp


class Vector(Family):
    def engines(self, product: Product) -> Engines:
        return {} if self.b.goal is Goal.FLASH else matmul.engines(self.b, product)

    def depthwise(self, sweep: Sweep, clamp: Clamp) -> Kernels:
        return {} if self.b.goal is Goal.FLASH else depthwise.kernels(self.b, sweep, clamp)
