"""Reads one board file."""

import re
from pathlib import Path, PurePosixPath

from mcugen.resources import BOARDS, TEMPLATES
from mcugen.targets.board import Board, Emulator, Serial, Shown, Standalone, Version, Zephyr
from mcugen.targets.cpus import CPUS
from mcugen.targets.toml_table import Table

FORMAT = 1
PORTS = TEMPLATES / "standalone" / "ports"
KIB = 1024

# These values end up in CMake, YAML and Kconfig files, so each is held to its own alphabet.
_TARGET = r"[\w.@/-]+"
_MODULE = r"[\w-]+"
_KCONFIG = r"CONFIG_\w+=.+"
_USB_ID = r"[0-9a-fA-F]{4}:[0-9a-fA-F]{4}"


def read_board(path: Path) -> Board:
    table = Table.read(path, "bad-board-file", "docs/boards.md", FORMAT)
    table.allow(
        *("format", "title", "aliases", "cpu", "clock_mhz", "flash_kib", "ram_kib", "twin", "shown"),
        *("zephyr", "standalone", "emulator", "serial"),
    )
    choices = [name for name, each in CPUS.items() if name != "portable" and not each.is_cross_hosted]
    cpu = CPUS[table.choice("cpu", choices)]
    is_host = cpu.name == "host"
    if "zephyr" not in table and "standalone" not in table:
        raise table.mistake("zephyr", "is missing, and so is `standalone`", "A board needs one of the two tables. ")
    return Board(
        name=re.sub(r"[^\w.-]", "_", path.stem, flags=re.ASCII),
        title=" ".join(table.get("title", str, path.stem).split()),
        cpu=cpu,
        path=path,
        clock_hz=None if is_host else table.positive("clock_mhz", float, 1_000_000),
        flash_bytes=None if is_host else table.positive("flash_kib", int, KIB),
        ram_bytes=None if is_host else table.positive("ram_kib", int, KIB),
        aliases=table.texts("aliases"),
        twin=table.choice("twin", sorted(file.stem for file in BOARDS.glob("*.toml"))) if "twin" in table else None,
        shown=Shown(table.choice("shown", list(Shown), Shown.NEITHER.value)),
        zephyr=_zephyr(table.table("zephyr")) if "zephyr" in table else None,
        standalone=_standalone(table.table("standalone"), path.parent, is_host) if "standalone" in table else None,
        emulator=_emulator(table.table("emulator")) if "emulator" in table else None,
        serial=_serial(table.table("serial")),
    )


def _zephyr(table: Table) -> Zephyr:
    table.allow("target", "other_targets", "target_before", "since", "modules", "fpu", "kconfig", "overlay")
    before = table.table("target_before")
    return Zephyr(
        target=_target(table, "target"),
        other_targets=_all_like(table, "other_targets", _TARGET, "nrf5340dk/nrf5340/cpuapp/ns"),
        target_before={_version(before, version, version): _target(before, version) for version in before.names()},
        since=_version(table, "since", table.get("since", str, "3.7")),
        modules=_all_like(table, "modules", _MODULE, "hal_nordic"),
        fpu=table.get("fpu", bool, True),
        kconfig=_all_like(table, "kconfig", _KCONFIG, "CONFIG_ICACHE=y"),
        overlay=table.get("overlay", str, ""),
    )


def _standalone(table: Table, folder: Path, is_host: bool) -> Standalone:
    table.allow("port", "flash_origin", "ram_origin", "defines", "flash_command")
    port = table.get("port", str)
    if not port.endswith(".c"):
        table.choice("port", sorted(file.stem for file in PORTS.glob("*.c")))
    elif not re.fullmatch(r"\w[\w./-]*", port) or ".." in PurePosixPath(port).parts:
        raise table.mistake("port", "must be a plain relative path, in or below the board file's folder")
    elif not (folder / port).is_file():
        raise table.mistake("port", f"names {folder / port}, which does not exist")
    defines = table.table("defines")
    return Standalone(
        port=port,
        flash_origin=0 if is_host else _address(table, "flash_origin"),
        ram_origin=0 if is_host else _address(table, "ram_origin"),
        defines={
            _like(defines, name, name, r"[A-Za-z_]\w*", "UART"): _address(defines, name) for name in defines.names()
        },
        flash_command=table.texts("flash_command"),
    )


def _emulator(table: Table) -> Emulator:
    table.allow("program", "machine", "arguments")
    return Emulator(table.get("program", str), table.get("machine", str), table.texts("arguments"))


def _serial(table: Table) -> Serial:
    table.allow("usb_ids", "baud", "max_write_bytes")
    usb_ids = _all_like(table, "usb_ids", _USB_ID, "1366:1051")
    return Serial(
        usb_ids=tuple((int(usb_id[:4], 16), int(usb_id[5:], 16)) for usb_id in usb_ids),
        baud=table.positive("baud", int) if "baud" in table else Serial.baud,
        max_write_bytes=table.positive("max_write_bytes", int) if "max_write_bytes" in table else None,
    )


def _address(table: Table, key: str) -> int:
    if not 0 <= (value := table.get(key, int)) < 2**32:
        raise table.mistake(key, f"is {value}, which does not fit 32 bits without a sign")
    return value


def _target(table: Table, key: str) -> str:
    return _like(table, key, table.get(key, str), _TARGET, "nrf52840dk/nrf52840")


def _version(table: Table, key: str, text: str) -> Version:
    return tuple(map(int, _like(table, key, text, r"\d+\.\d+", "4.1").split(".")))


def _all_like(table: Table, key: str, pattern: str, example: str) -> tuple[str, ...]:
    return tuple(_like(table, key, text, pattern, example) for text in table.texts(key))


def _like(table: Table, key: str, text: str, pattern: str, example: str) -> str:
    if not re.fullmatch(pattern, text, re.ASCII):
        raise table.mistake(key, f'has {text!r}, which is not of the form "{example}"')
    return text
