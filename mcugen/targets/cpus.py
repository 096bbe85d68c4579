"""The CPUs that `--target` and board files name."""

from dataclasses import dataclass
from enum import StrEnum


class Isa(StrEnum):
    """The family of micro-kernels that a CPU runs."""

    PORTABLE = "portable"
    THUMB1 = "thumb1"  # Armv6-M's instructions, which every Cortex-M has
    DSP = "dsp"
    HELIUM = "helium"


@dataclass(frozen=True)
class Cpu:
    name: str
    isa: Isa
    has_arm_fpu: bool = False
    flags: tuple[str, ...] = ()
    """What GCC and Clang need to build for it."""
    has_vectors: bool = False
    """Whether the C compiler turns plain loops into vector instructions."""

    @property
    def is_cross_hosted(self) -> bool:
        """Whether it is no microcontroller, and not this computer either: no project is made for it."""
        return self.has_vectors and self.name != "host"


def _arm(core: str, fpu: str | None = None) -> tuple[str, ...]:
    floats = ("-mfloat-abi=hard", f"-mfpu={fpu}") if fpu else ("-mfloat-abi=soft",)
    return (f"-mcpu={core}", "-mthumb", *floats)


CPUS = {
    cpu.name: cpu
    for cpu in (
        Cpu("portable", Isa.PORTABLE),
        Cpu("host", Isa.PORTABLE, has_vectors=True),
        Cpu("cortex-m0", Isa.THUMB1, flags=_arm("cortex-m0")),
        Cpu("cortex-m0plus", Isa.THUMB1, flags=_arm("cortex-m0plus")),
        Cpu("cortex-m3", Isa.THUMB1, flags=_arm("cortex-m3")),
        Cpu("cortex-m4", Isa.DSP, True, _arm("cortex-m4", "fpv4-sp-d16")),
        Cpu("cortex-m7", Isa.DSP, True, _arm("cortex-m7", "fpv5-sp-d16")),
        Cpu("cortex-m33", Isa.DSP, True, _arm("cortex-m33", "fpv5-sp-d16")),
        Cpu("cortex-m33+nodsp", Isa.THUMB1, flags=_arm("cortex-m33+nodsp+nofp")),
        Cpu("cortex-m55", Isa.HELIUM, True, ("-mcpu=cortex-m55", "-mthumb", "-mfloat-abi=hard")),
        # The older specification has the CSR instructions in the base set. Naming `zicsr` loses GCC its libraries.
        Cpu("rv32imc", Isa.PORTABLE, flags=("-march=rv32imc", "-misa-spec=2.2", "-mabi=ilp32")),
        Cpu("wasm32", Isa.PORTABLE, has_vectors=True),
        Cpu("aarch64-linux", Isa.PORTABLE, has_vectors=True),
        Cpu("aarch64-android", Isa.PORTABLE, has_vectors=True),
    )
}
