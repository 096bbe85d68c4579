"""The framing on both sides, and the C server under hostile input."""

import random
import struct
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcugen.device.framing import Decoder, encode
from mcugen.device.link import REQUEST_HEADER, Kind, Status

payloads = st.lists(st.sampled_from(b"\x00\n\xc0\xdb\xdc\xdd") | st.integers(0, 255), min_size=1).map(bytes)
seeded = settings(derandomize=True, deadline=None, max_examples=60)


def request(kind, sequence, body=b"", session=7):
    return encode(REQUEST_HEADER.pack(kind, session, sequence) + body)


def replies(server, stream):
    done = subprocess.run([server], input=stream, capture_output=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, b"")
    return Decoder().feed(done.stdout)


def statuses(server, *requests):
    return [reply[REQUEST_HEADER.size] for reply in replies(server, b"".join(requests))]


@seeded
@given(st.lists(st.tuples(st.binary(), payloads)), st.integers(1, 40))
def test_frames_survive_noise_between_them_and_any_split(pieces, step):
    stream, decoder = b"".join(noise + encode(payload) for noise, payload in pieces), Decoder()
    found = [payload for start in range(0, len(stream), step) for payload in decoder.feed(stream[start : start + step])]
    assert found == [payload for _, payload in pieces]


@seeded
@given(payloads, st.data())
def test_a_changed_byte_never_gives_another_payload(payload, data):
    frame = bytearray(encode(payload))
    frame[data.draw(st.integers(0, len(frame) - 1))] ^= data.draw(st.integers(1, 255))
    assert Decoder().feed(bytes(frame)) in ([], [payload])


def test_the_wire_format_of_version_1():
    assert request(Kind.HELLO, 1, session=0xDBC0) == bytes.fromhex("c0 01 dbdc dbdd 0000 0100 77b5cdcd c0")


def test_log_text_is_kept_without_colours_or_binary():
    decoder = Decoder()
    decoder.feed(b"\x1b[1;32m*** Booting ***\x1b[0m\r\n\x00\x81\x02\n" + encode(b"x") + b"ready")
    assert decoder.text == "*** Booting ***\nready"


@pytest.mark.needs("cc")
def test_the_server_returns_every_byte_value(server):
    data = bytes(range(256))
    stream = request(Kind.HELLO, 1) + request(Kind.RESET, 2, b"\0") + request(Kind.WRITE, 3, bytes(4) + data)
    assert replies(server, stream + request(Kind.READ, 4, struct.pack("<II", 0, 256)))[-1].endswith(data)


@pytest.mark.needs("cc")
@pytest.mark.parametrize(
    ("kind", "body"),
    [
        (Kind.READ, struct.pack("<II", 1200, 2)),
        (Kind.READ, struct.pack("<II", 2, 0xFFFF_FFFF)),
        (Kind.READ, b"\0"),
        (Kind.WRITE, struct.pack("<I", 0xFFFF_FFFF) + b"xy"),
        (Kind.WRITE, struct.pack("<I", 1200) + b"xy"),
        (Kind.RESET, b"\2"),
        (99, b""),
    ],
)
def test_the_server_refuses_what_lies_outside_the_arena_or_the_protocol(server, kind, body):
    start = (request(Kind.HELLO, 1), request(Kind.RESET, 2, b"\0"))
    assert statuses(server, *start, request(kind, 3, body)) == [Status.OK, Status.OK, Status.BAD_REQUEST]


@pytest.mark.needs("cc")
def test_the_server_runs_nothing_out_of_turn(server):
    start = (request(Kind.HELLO, 1), request(Kind.RESET, 2, b"\0"), request(Kind.RUN, 3), request(Kind.RUN, 4))
    late, foreign = request(Kind.RUN, 3), request(Kind.RUN, 5, session=8)
    assert statuses(server, *start, late, foreign)[-2:] == [Status.BAD_REQUEST, Status.NO_SESSION]


@pytest.mark.needs("cc")
@pytest.mark.parametrize("seed", range(3))
def test_fuzzing_the_server_under_the_sanitizers(server, seed):
    rng = random.Random(seed)

    def number():
        return struct.pack("<I", rng.choice([0, 1, 1200, 1201, 1202, 2**31, 2**32 - 1, rng.randrange(1300)]))

    def fuzzed(sequence):
        body = rng.choice([number() + number(), number() + rng.randbytes(rng.randrange(290)), rng.randbytes(1), b""])
        frame = bytearray(request(rng.randrange(2, 8), sequence, body))
        if rng.random() < 0.1:
            at = rng.randrange(len(frame))
            frame[at : at + rng.randrange(3)] = rng.choice([b"\xc0", b"\xdb", b"\xdb\xdb", b"", rng.randbytes(600)])
        return frame

    stream = bytearray()
    for _ in range(1000):
        stream += request(Kind.HELLO, 0) + request(Kind.RESET, 1, b"\1") + b"".join(map(fuzzed, range(2, 10)))
        stream += rng.choice([rng.randbytes(rng.randrange(400)), encode(rng.randbytes(rng.randrange(1, 8)))])
    answered = replies(server, bytes(stream) + request(Kind.HELLO, 1))
    assert b"counter" in answered[-1]
    # The fuzzing must reach the handlers, and not stop at the checksum.
    assert {(kind | 0x80, Status.OK) for kind in Kind} <= {(reply[0], reply[7]) for reply in answered}
