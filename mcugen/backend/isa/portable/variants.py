"""The variants that every CPU has."""

from functools import partial

from mcugen.backend.isa.engine import Product
from mcugen.backend.isa.family import Engines, Family, Kernels
from mcugen.backend.isa.linear_sum import LinearSum
from mcugen.backend.isa.portable import addition, depthwise, matmul
from mcugen.backend.isa.portable import pool as pools
from mcugen.backend.isa.portable.pool import Pool
from mcugen.backend.windows import Sweep
from mcugen.graph.operators import Clamp


class Portable(Family):
    def engines(self, product: Product) -> Engines:
        return {"portable": partial(matmul.PortableEngine, self.b, product)}

    def depthwise(self, sweep: Sweep, clamp: Clamp) -> Kernels:
        return {"portable": partial(depthwise.emit, self.b, sweep, clamp)}

    def pools(self, sweep: Sweep, pool: Pool) -> Kernels:
        return {"portable": partial(pools.emit, self.b, sweep, pool)}

    def additions(self, form: LinearSum) -> Kernels:
        return {"portable": partial(addition.emit, self.b, form)}
