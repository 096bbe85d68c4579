"""Sessions with the real C server, over pseudo-terminals that misbehave."""

import contextlib
import errno
import os
import random
import socket

import pytest
import serial

from mcugen.device import framing
from mcugen.device.link import Kind
from mcugen.device.session import Session, Span
from mcugen.device.streams import process_stream, serial_stream
from mcugen.errors import McugenError
from mcugen.targets.board import Serial

pytestmark = pytest.mark.needs("cc")
LONG_MODEL, RUN_COUNT = 1, Span(1200, 1)
SETTINGS = Serial()


@contextlib.contextmanager
def session_on(wire, settings=SETTINGS, seconds=10):
    with serial_stream(wire.path, settings) as stream:
        yield Session(stream, seconds)


@contextlib.contextmanager
def failing_with(code, *words):
    with pytest.raises(McugenError) as caught:
        yield
    assert caught.value.code == code
    assert all(word in str(caught.value) for word in words), str(caught.value)


def infer(session, data):
    session.set_inputs([data])
    session.run()
    return session.outputs()[0]


def plus(data, count):
    return bytes((byte + count) % 256 for byte in data)


def one_in_a_thousand(seed, faults):
    rng = random.Random(seed)

    def tamper(byte):
        if rng.random() >= 0.001:
            return bytes([byte])
        faults.append(rng.choice(["corrupt", "drop", "insert"]))
        other = rng.choice([0xC0, 0xDB, rng.randrange(256)])
        return {"corrupt": bytes([byte ^ rng.randrange(1, 256)]), "drop": b"", "insert": bytes([other, byte])}[
            faults[-1]
        ]

    return lambda data: b"".join(map(tamper, data))


def test_a_thousand_stateful_inferences_over_a_lossy_line(usb, server):
    sent, returned, rng = [], [], random.Random(0)
    wire = usb.wire(to_device=one_in_a_thousand(1, sent), to_host=one_in_a_thousand(2, returned))
    wire.boot(server)
    with session_on(wire) as session:
        session.reset()
        for count in range(1, 1001):
            data = rng.randbytes(4)
            assert infer(session, data) == plus(data, count)
    assert set(sent) == set(returned) == {"corrupt", "drop", "insert"}


def test_a_lost_reply_does_not_run_the_model_again(usb, server):
    wire, lost = usb.wire(), []
    wire.boot(server)
    with session_on(wire) as session:
        session.reset()
        wire.to_host = lambda data: data if len(lost) >= 2 else lost.append(data) or b""
        session.run()
        assert len(lost) == 2
        assert session.read(RUN_COUNT) == b"\1"


def test_banners_and_log_lines_are_skipped(usb, server):
    wire = usb.wire(to_host=lambda data: b"<inf> sensor: 21 C\r\n" + data + b"uart:~$ ")
    wire.boot(server, banner=b"*** Booting Zephyr OS ***\r\n")
    with session_on(wire) as session:
        session.reset(LONG_MODEL)
        assert [model.model_id for model in session.firmware.models] == ["short", "long"]
        assert infer(session, b"\xc0" * 600) == b"\xc1" * 600


def test_writes_keep_to_the_probes_limit(usb, server, monkeypatch):
    sizes, write = [], serial.Serial.write
    monkeypatch.setattr(serial.Serial, "write", lambda port, data: sizes.append(len(data)) or write(port, data))
    wire = usb.wire()
    wire.boot(server)
    with session_on(wire, Serial(max_write_bytes=64)) as session:
        session.reset(LONG_MODEL)
        assert infer(session, bytes(600)) == b"\1" * 600
    assert max(sizes) == 64


def test_sequence_numbers_wrap(server):
    with process_stream(server) as stream:
        session = Session(stream)
        session.link._sequence = 0xFFFC
        session.link.request(Kind.HELLO, timeout=5)
        session.reset()
        assert [infer(session, bytes(4))[0] for _ in range(3)] == [1, 2, 3]


def test_stepping_pauses_after_each_layer_and_can_be_abandoned(server):
    with process_stream(server) as stream:
        session = Session(stream)
        session.reset()
        session.set_inputs([b"abcd"])
        seen = [(step.layer, session.outputs()[0]) for step in session.steps()]
        assert seen == [(0, b"\xa5" * 4), (1, b"bcde")]
        next(session.steps())
        session = Session(stream)
        session.reset()
        assert infer(session, b"abcd") == b"bcde"


def test_a_reset_in_mid_run(usb, server):
    wire = usb.wire()
    wire.boot(server)
    with session_on(wire) as session, failing_with("device-reset", "*** Booting"):
        session.reset()
        wire.boot(server, banner=b"*** Booting Zephyr OS ***\r\n")
        session.run()


def test_a_fault_comes_with_its_dump_and_stays(usb, server):
    wire = usb.wire()
    wire.boot(server)
    with session_on(wire) as session, failing_with("device-fault", "BUS FAULT", "pc 0x00001234"):
        session.reset()
        infer(session, b"trap")
    with failing_with("device-fault"), session_on(wire):
        pass


def test_a_model_that_never_ends(usb, server):
    wire = usb.wire()
    wire.boot(server)
    with session_on(wire) as session, failing_with("device-silent", "--timeout"):
        session.reset()
        session.run_seconds = 0.2
        infer(session, b"hang")


def test_a_cable_that_is_pulled(usb, server):
    wire = usb.wire()
    wire.boot(server)
    with session_on(wire) as session, failing_with("port-lost", wire.path):
        wire.unplug()
        session.reset()


def test_silence(usb):
    with failing_with("device-silent", "Nothing answered"), session_on(usb.wire(), seconds=0.2):
        pass


def test_an_echo_is_no_answer(usb):
    wire = usb.wire()
    wire.to_device = lambda data: wire.print(data) or data
    with failing_with("device-silent"), session_on(wire, seconds=0.2):
        pass


def test_other_firmware(usb):
    wire = usb.wire()
    wire.to_device = lambda data: wire.print(b"LED state: ON\r\n") or data
    with failing_with("other-firmware", "LED state: ON"), session_on(wire, seconds=0.5):
        pass


def test_a_newer_protocol(usb):
    wire, decoder = usb.wire(), framing.Decoder()

    def answer(data):
        for request in decoder.feed(data):
            wire.print(framing.encode(b"\x81" + request[1:] + b"\0\2"))

    wire.to_device = answer
    with failing_with("other-firmware", "version 2"), session_on(wire):
        pass


def test_a_busy_port(usb):
    wire = usb.wire()
    with serial_stream(wire.path, SETTINGS), failing_with("port-busy", wire.path), session_on(wire):
        pass


def test_a_port_without_permission(usb, monkeypatch):
    def deny(path, *_):  # File modes would not stop a test that runs as root.
        raise PermissionError(errno.EACCES, "Permission denied", path)

    wire = usb.wire()
    with monkeypatch.context() as patch, failing_with("port-permission", "dialout"):
        patch.setattr(os, "open", deny)
        with session_on(wire):
            pass


def test_ports_that_are_not_there(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        urls = {
            str(tmp_path / "ttyACM0"): "no-port",
            f"socket://127.0.0.1:{closed.getsockname()[1]}": "no-port",
            "carrier-pigeon://loft": "bad-port",
        }
        for url, code in urls.items():
            with failing_with(code, url), serial_stream(url, SETTINGS):
                pass
