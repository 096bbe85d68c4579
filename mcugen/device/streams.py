"""Byte streams to a device: any pyserial port, or the pipes of a native process."""

import contextlib
import errno
import os
import queue
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Protocol

import serial

from mcugen.errors import InputError, ToolError
from mcugen.targets.board import Serial

POLL_SECONDS = 0.01
_WRITE_SECONDS = 5.0
_BITS_PER_BYTE = 10


class Disconnected(Exception):
    """The other end has gone."""


class Stream(Protocol):
    name: str
    seconds_per_byte: float
    is_lossless: bool

    def write(self, data: bytes) -> None: ...

    def read(self) -> bytes:
        """What has arrived, after at most `POLL_SECONDS`."""

    def last_words(self) -> str | None:
        """Why the process behind the stream has ended; None where there is no process."""


class SerialStream:
    is_lossless = False

    def __init__(self, port: serial.Serial, name: str, settings: Serial) -> None:
        self.name = name
        self.seconds_per_byte = _BITS_PER_BYTE / settings.baud
        self._port = port
        self._max_write_bytes = settings.max_write_bytes

    def write(self, data: bytes) -> None:
        step = self._max_write_bytes or len(data)
        try:
            for start in range(0, len(data), step):
                if start:
                    # Without the pause, the operating system joins the writes again.
                    time.sleep(step * self.seconds_per_byte)
                self._port.write(data[start : start + step])
        except serial.SerialTimeoutException:
            pass  # The link treats the frame as lost.
        except OSError as error:
            raise Disconnected(str(error)) from None

    def read(self) -> bytes:
        try:
            return self._port.read(max(1, self._port.in_waiting))
        except OSError as error:
            raise Disconnected(str(error)) from None

    def last_words(self) -> str | None:
        return None


@contextlib.contextmanager
def open_port(url: str, settings: Serial) -> Iterator[serial.Serial]:
    try:
        port = serial.serial_for_url(url, baudrate=settings.baud, timeout=POLL_SECONDS, do_not_open=True)
        port.exclusive = True
        if not url.startswith("rfc2217:"):  # pyserial refuses a write timeout there
            port.write_timeout = _WRITE_SECONDS
        port.open()
    except ValueError as error:
        hint = "Give a device such as /dev/ttyACM0 or COM3, or a pyserial URL such as socket://HOST:PORT."
        raise InputError("bad-port", f"{url} is not a serial port: {error}.", hint) from None
    except OSError as error:
        raise _port_error(url, error) from None
    try:
        yield port
    finally:
        with contextlib.suppress(OSError):
            port.close()


@contextlib.contextmanager
def serial_stream(url: str, settings: Serial) -> Iterator[Stream]:
    with open_port(url, settings) as port:
        yield SerialStream(port, url, settings)


def _port_error(url: str, error: OSError) -> ToolError:
    # Windows reports a port in use as "access denied", and pyserial passes that on only as text.
    if error.errno in (errno.EBUSY, errno.EAGAIN) or "PermissionError" in str(error):
        return ToolError("port-busy", f"Another program has {url} open.", "Close the serial monitor that uses it.")
    if error.errno in (errno.EACCES, errno.EPERM):
        hint = "On Linux, run `sudo usermod -aG dialout $USER` (`uucp` on Arch), then log in again."
        return ToolError("port-permission", f"You have no permission to open {url}.", hint)
    reason = os.strerror(error.errno) if error.errno else str(error.__context__ or error)
    return ToolError("no-port", f"Cannot open {url}: {reason}.", "Check the name, the cable and the board's power.")


class _ProcessStream:
    seconds_per_byte = 0.0
    is_lossless = True

    def __init__(self, process: subprocess.Popen[bytes], errors: IO[bytes]) -> None:
        assert process.stdin and process.stdout
        self.name = "the native process"
        self._process, self._errors, self._input = process, errors, process.stdin
        self._arrivals: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        # A thread, because Windows cannot poll a pipe.
        self.reader = threading.Thread(target=self._collect, args=(process.stdout,), daemon=True)
        self.reader.start()

    def _collect(self, output: IO[bytes]) -> None:
        while data := output.read(1 << 16):
            self._arrivals.put(data)
        self._arrivals.put(b"")

    def write(self, data: bytes) -> None:
        try:
            while data:
                data = data[self._input.write(data) :]
        except OSError as error:
            raise Disconnected(str(error)) from None

    def read(self) -> bytes:
        try:
            data = self._arrivals.get(timeout=POLL_SECONDS)
        except queue.Empty:
            return b""
        if not data:
            raise Disconnected("end of output")
        return data

    def last_words(self) -> str | None:
        return describe_exit(self._process, self._errors)


@contextlib.contextmanager
def process_stream(program: Path) -> Iterator[Stream]:
    pipe = subprocess.PIPE
    with (
        tempfile.TemporaryFile() as errors,
        subprocess.Popen([program.resolve()], bufsize=0, stdin=pipe, stdout=pipe, stderr=errors) as process,
    ):
        stream = _ProcessStream(process, errors)
        try:
            yield stream
        finally:
            process.kill()
            stream.reader.join()


def describe_exit(process: subprocess.Popen[bytes], errors: IO[bytes]) -> str:
    try:
        status = process.wait(timeout=5)
        ending = f"Stopped by a signal: {signal.strsignal(-status)}." if status < 0 else f"Exit status {status}."
    except subprocess.TimeoutExpired:
        ending = "It closed its end of the link."
    errors.seek(0)
    return "\n".join([*errors.read().decode(errors="replace").splitlines()[:30], ending])
