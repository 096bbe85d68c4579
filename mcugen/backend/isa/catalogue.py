"""The variants of each hot layer that a CPU can run, the likely best first. The portable one is always there."""

from collections.abc import Callable
from functools import partial

from mcugen.backend.isa.dsp import depthwise as dsp_depthwise
from mcugen.backend.isa.dsp import depthwise_3x3 as dsp_depthwise_3x3
from mcugen.backend.isa.dsp import matmul as dsp_matmul
from mcugen.backend.isa.dsp import pool as dsp_pool
from mcugen.backend.isa.dsp import winograd as dsp_winograd
from mcugen.backend.isa.engine import Engine, Product
from mcugen.backend.isa.fpu import matmul as fpu_matmul
from mcugen.backend.isa.helium import addition as helium_addition
from mcugen.backend.isa.helium import depthwise as helium_depthwise
from mcugen.backend.isa.helium import floats as helium_floats
from mcugen.backend.isa.helium import matmul as helium_matmul
from mcugen.backend.isa.helium import pool as helium_pool
from mcugen.backend.isa.linear_sum import LinearSum
from mcugen.backend.isa.portable import addition as portable_addition
from mcugen.backend.isa.portable import depthwise as portable_depthwise
from mcugen.backend.isa.portable import pool as portable_pool
from mcugen.backend.isa.portable.matmul import PortableEngine
from mcugen.backend.isa.sums import analyse
from mcugen.backend.isa.thumb1 import depthwise as thumb1_depthwise
from mcugen.backend.isa.thumb1 import matmul as thumb1_matmul
from mcugen.backend.kernel import KernelBuilder
from mcugen.backend.windows import Sweep
from mcugen.graph import DType
from mcugen.graph.operators import Clamp
from mcugen.targets.cpus import Isa

_HAS_DSP = (Isa.DSP, Isa.HELIUM)

Engines = dict[str, Callable[[], Engine]]
Kernels = dict[str, Callable[[], None]]


def product_kernels(b: KernelBuilder, product: Product) -> Kernels:
    """Those that bring a loop nest of their own. They come before the engines."""
    if b.cpu.isa is Isa.HELIUM and product.dtype == DType.FLOAT32:
        return {"helium": partial(helium_floats.emit_product, b, product)}
    if b.cpu.isa is Isa.HELIUM and (sums := analyse(b.node, product.clamp)):
        return {"helium": partial(helium_matmul.emit, b, product, sums)}
    return {}


def engines(b: KernelBuilder, product: Product) -> Engines:
    found: Engines = {}
    if b.cpu.isa in _HAS_DSP and (sums := analyse(b.node, product.clamp)):
        for pixels, channels in dsp_matmul.tiles(product):
            found[f"dsp_{pixels}x{channels}"] = partial(dsp_matmul.DspEngine, b, product, sums, pixels, channels)
        if dsp_winograd.suits(product, sums):
            winograd: Engines = {"dsp_winograd": partial(dsp_winograd.WinogradEngine, b, product, sums)}
            found = (
                winograd | found if b.cpu.isa is Isa.DSP and dsp_winograd.pays(product, b.goal) else found | winograd
            )
    if b.cpu.isa is Isa.THUMB1 and (sums := analyse(b.node, product.clamp)):
        found |= thumb1_matmul.engines(b, product, sums)
    if b.cpu.has_arm_fpu and product.dtype == DType.FLOAT32:
        for pixels, channels in fpu_matmul.tiles(product):
            found[f"fpu_{pixels}x{channels}"] = partial(fpu_matmul.FloatEngine, b, product, pixels, channels)
    return found | {"portable": partial(PortableEngine, b, product)}


def depthwise_kernels(b: KernelBuilder, sweep: Sweep, clamp: Clamp) -> Kernels:
    found: Kernels = {}
    if b.cpu.isa is Isa.HELIUM and b.node.inputs[0].dtype == DType.FLOAT32:
        found["helium"] = partial(helium_floats.emit_depthwise, b, sweep, clamp)
    if b.cpu.isa is Isa.HELIUM and (sums := analyse(b.node, clamp)):
        found["helium"] = partial(helium_depthwise.emit, b, sweep, sums)
    if b.cpu.isa in _HAS_DSP and (sums := analyse(b.node, clamp)):
        if dsp_depthwise_3x3.suits(sweep):
            found["dsp_3x3"] = partial(dsp_depthwise_3x3.emit, b, sweep, sums)
        if sweep.output_channels >= dsp_depthwise.LANES:
            found["dsp_taps"] = partial(dsp_depthwise.emit, b, sweep, sums)
    if b.cpu.isa is Isa.THUMB1 and thumb1_depthwise.suits(sweep) and (sums := analyse(b.node, clamp)):
        found["thumb1_strips"] = partial(thumb1_depthwise.emit, b, sweep, sums)
    return found | {"portable": partial(portable_depthwise.emit, b, sweep, clamp)}


def pool_kernels(b: KernelBuilder, sweep: Sweep, pool: portable_pool.Pool) -> Kernels:
    found: Kernels = {}
    if b.cpu.isa is Isa.HELIUM and helium_pool.suits(b, sweep, pool):
        found["helium"] = partial(helium_pool.emit, b, sweep, pool)
    if b.cpu.isa in _HAS_DSP and dsp_pool.suits(b, sweep, pool):
        found["dsp"] = partial(dsp_pool.emit, b, sweep, pool)
    return found | {"portable": partial(portable_pool.emit, b, sweep, pool)}


def addition_kernels(b: KernelBuilder, form: LinearSum) -> Kernels:
    """Each must let its output start at or before either input."""
    found: Kernels = {}
    if b.cpu.isa is Isa.HELIUM:
        found["helium"] = partial(helium_addition.emit, b, form)
    return found | {"portable": partial(portable_addition.emit, b, form)}
