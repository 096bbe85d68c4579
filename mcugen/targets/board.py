"""What a board file says. docs/boards.md describes each field."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from mcugen.targets.cpus import Cpu

Version = tuple[int, ...]


class Platform(StrEnum):
    ZEPHYR = "zephyr"
    STANDALONE = "standalone"


class Shown(StrEnum):
    """How far mcugen has been seen to work for a board."""

    NATIVE = "native"
    EMULATED = "emulated"
    BUILDS = "builds"
    NEITHER = "neither"


@dataclass(frozen=True)
class Zephyr:
    target: str
    other_targets: tuple[str, ...] = ()
    target_before: Mapping[Version, str] = field(default_factory=dict)
    since: Version = (3, 7)
    modules: tuple[str, ...] = ()
    fpu: bool = True
    kconfig: tuple[str, ...] = ()
    overlay: str = ""

    def target_in(self, version: Version) -> str:
        renames = [renamed for renamed in self.target_before if version < renamed]
        return self.target_before[min(renames)] if renames else self.target


@dataclass(frozen=True)
class Standalone:
    port: str
    """One of mcugen's ports, or a `.c` file beside the board file."""
    flash_origin: int = 0
    ram_origin: int = 0
    defines: Mapping[str, int] = field(default_factory=dict)
    flash_command: tuple[str, ...] = ()

    @property
    def has_own_port(self) -> bool:
        return self.port.endswith(".c")


@dataclass(frozen=True)
class Emulator:
    program: str
    machine: str
    arguments: tuple[str, ...] = ()


@dataclass(frozen=True)
class Serial:
    usb_ids: tuple[tuple[int, int], ...] = ()
    baud: int = 115200
    max_write_bytes: int | None = None


@dataclass(frozen=True)
class Board:
    name: str
    title: str
    cpu: Cpu
    path: Path
    clock_hz: int | None = None
    flash_bytes: int | None = None
    ram_bytes: int | None = None
    aliases: tuple[str, ...] = ()
    twin: str | None = None
    shown: Shown = Shown.NEITHER
    zephyr: Zephyr | None = None
    standalone: Standalone | None = None
    emulator: Emulator | None = None
    serial: Serial = Serial()

    @property
    def is_host(self) -> bool:
        return self.cpu.name == "host"

    @property
    def is_hardware(self) -> bool:
        return not self.is_host and self.emulator is None

    @property
    def is_riscv(self) -> bool:
        return self.cpu.name.startswith("rv32")

    @property
    def platforms(self) -> tuple[Platform, ...]:
        """The default comes first. An emulated board defaults to standalone, which needs no Zephyr."""
        offered = [(Platform.ZEPHYR, self.zephyr), (Platform.STANDALONE, self.standalone)]
        return tuple(platform for platform, table in (offered if self.is_hardware else offered[::-1]) if table)
