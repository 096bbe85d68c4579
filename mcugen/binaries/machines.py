"""Which machines a built library runs on."""

import platform
import sys
from dataclasses import dataclass
from typing import Self

_PROCESSORS = {"amd64": "x86_64", "arm64": "aarch64", "i386": "i686", "i586": "i686"}
# Compilers and systems spell out the version, and one RISC-V compiler builds for both widths.
_PROCESSOR_FAMILIES = {"arm": "arm", "thumb": "arm", "riscv": "riscv"}
_SYSTEMS = {
    "android": "android",
    "linux": "linux",
    "darwin": "macos",
    "apple": "macos",
    "mingw": "windows",
    "win32": "windows",
    "windows": "windows",
    "freebsd": "freebsd",
    "wasi": "wasi",
}


@dataclass(frozen=True)
class Machine:
    processor: str
    system: str
    """`none` for firmware."""

    @classmethod
    def of_triple(cls, triple: str) -> Self:
        processor, _, rest = triple.lower().partition("-")
        processor = _PROCESSORS.get(processor, processor)
        family = next((name for start, name in _PROCESSOR_FAMILIES.items() if processor.startswith(start)), processor)
        return cls(family, next((name for word, name in _SYSTEMS.items() if word in rest), "none"))

    @classmethod
    def here(cls) -> Self:
        return cls.of_triple(f"{platform.machine()}-{sys.platform}")

    @property
    def shared_suffix(self) -> str:
        return {"macos": ".dylib", "windows": ".dll"}.get(self.system, ".so")

    def __str__(self) -> str:
        return f"{self.processor} {'firmware' if self.system == 'none' else self.system}"
