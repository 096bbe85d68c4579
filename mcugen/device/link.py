"""Requests and replies over a stream that may damage or lose them. docs/protocol.md describes the messages."""

import secrets
import struct
import textwrap
import time
from enum import IntEnum

from mcugen.device import framing
from mcugen.device.streams import Disconnected, Stream
from mcugen.errors import ToolError

REQUEST_HEADER = struct.Struct("<BIH")
_REPLY_HEADER = struct.Struct("<BIHB")
_REPLY = 0x80
_FRAME_OVERHEAD_BYTES = 16

_FIRST_RETRY_SECONDS = 0.03
_LAST_RETRY_SECONDS = 1.0
_SHOWN_LINES = 30


class Kind(IntEnum):
    HELLO = 1
    RESET = 2
    WRITE = 3
    READ = 4
    RUN = 5
    STEP = 6


class Status(IntEnum):
    OK = 0
    NO_SESSION = 1
    BAD_REQUEST = 2
    FAULT = 3


class Link:
    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        self.retries = 0
        self._decoder = framing.Decoder()
        self._session = 1 + secrets.randbelow(0xFFFF_FFFF)
        self._sequence = 0
        self._best_round_trip: float | None = None

    def request(self, kind: Kind, body: bytes = b"", *, timeout: float, reply_bytes: int = 0) -> bytes:
        """Repeats the request until it is answered, and gives the reply's body."""
        self._sequence = (self._sequence + 1) & 0xFFFF
        self._decoder.forget_text()
        frame = framing.encode(REQUEST_HEADER.pack(kind, self._session, self._sequence) + body)
        wire_seconds = (len(frame) + reply_bytes + _FRAME_OVERHEAD_BYTES) * self.stream.seconds_per_byte
        patience = self._first_patience(kind)
        start = time.monotonic()
        deadline = start + timeout + wire_seconds
        try:
            while True:
                self.stream.write(frame)
                reply = self._await_reply(kind, min(time.monotonic() + wire_seconds + patience, deadline))
                if reply is not None:
                    self._note_round_trip(time.monotonic() - start)
                    return reply
                if time.monotonic() >= deadline:
                    raise self._silence(kind, timeout)
                self.retries += 1
                patience = max(patience, min(1.5 * patience, _LAST_RETRY_SECONDS))
        except Disconnected as cause:
            raise self._loss(cause) from None

    def _first_patience(self, kind: Kind) -> float:
        if self.stream.is_lossless and kind is not Kind.HELLO:
            return float("inf")
        return _FIRST_RETRY_SECONDS + 2 * (self._best_round_trip or 0)

    def _note_round_trip(self, seconds: float) -> None:
        self._best_round_trip = min(seconds, self._best_round_trip or _LAST_RETRY_SECONDS)

    def _await_reply(self, kind: Kind, until: float) -> bytes | None:
        while time.monotonic() < until:
            for payload in self._decoder.feed(self.stream.read()):
                if len(payload) < _REPLY_HEADER.size or not payload[0] & _REPLY:
                    continue
                *answered, status = _REPLY_HEADER.unpack_from(payload)
                if status == Status.FAULT:
                    raise self._fault(self._decoder.text)
                if answered == [kind | _REPLY, self._session, self._sequence]:
                    self._check(kind, status)
                    return payload[_REPLY_HEADER.size :]
        return None

    def _check(self, kind: Kind, status: int) -> None:
        if status == Status.NO_SESSION:
            message = f"The device on {self.stream.name} was reset in mid-run.{_quote(self._decoder.text)}"
            raise ToolError("device-reset", message, "Check its power, its reset line and any watchdog.")
        if status != Status.OK:
            message = f"The device on {self.stream.name} refused a {kind.name} request (status {status})."
            raise ToolError("device-refused", message, "Run `mcugen update`, so that its firmware suits this mcugen.")

    def _fault(self, dump: str) -> ToolError:
        hint = "`addr2line -e IMAGE.elf ADDRESS` names the code at an address. Reset the device before the next try."
        return ToolError("device-fault", f"The device on {self.stream.name} faulted.{_quote(dump)}", hint)

    def _loss(self, cause: Disconnected) -> ToolError:
        if (last_words := self.stream.last_words()) is not None:
            message = f"The firmware in {self.stream.name} crashed.{_quote(self._decoder.text, last_words)}"
            return ToolError("device-fault", message, "If the model's code is as mcugen wrote it, please report this.")
        message = f"{self.stream.name} went away in mid-run: {cause}."
        return ToolError("port-lost", message, "Check the cable, and that no other program uses the port.")

    def _silence(self, kind: Kind, timeout: float) -> ToolError:
        name, text = self.stream.name, self._decoder.text
        if kind is Kind.HELLO and text:
            message = f"The device on {name} runs other firmware, which does not answer mcugen.{_quote(text)}"
            return ToolError("other-firmware", message, "Let mcugen flash it, or choose another --port.")
        if kind in (Kind.RUN, Kind.STEP):
            message = f"The model on {name} did not finish within {timeout:g} s.{_quote(text)}"
            return ToolError("device-silent", message, "If it needs longer, raise --timeout.")
        message = f"Nothing answered on {name} within {timeout:g} s.{_quote(text)}"
        return ToolError("device-silent", message, "Check that this port is the board's console, and reset the board.")


def _quote(*texts: str) -> str:
    lines = [line for text in texts for line in text.splitlines()[-_SHOWN_LINES - 1 :]]
    return " It printed:\n" + textwrap.indent("\n".join(lines), "    ") if lines else ""
