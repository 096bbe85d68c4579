"""The `smlad` micro-kernel: a few pixels by a few channels, repeated over blocks of channels.

A word of weights holds two taps of two channels. Where the sums allow, each half is `256 * odd + even`: `sxtb16`
then gives the even channel's weights, the raw word feeds a second sum, and the odd channel is their difference over
256. That saves the second `sxtb16`, and needs the odd channel's sum to fit in 24 bits.

Limits: pixels * channels sums and pixels + 2 temporaries must fit in twelve registers.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from mcugen.backend.assembly import Feature, Listing, MicroKernel, at
from mcugen.backend.isa.dsp.rounding import Rounding
from mcugen.backend.isa.thumb2 import REGISTERS, add_constant, frame, in_order

RAW_SCALE_BITS = 7
"""The difference of the two sums is the odd channel's, doubled and then shifted left by this."""

_X, _STREAM, _Y = "r0", "r1", "r2"
_X_START, _Y_NOW, _Y_END, _X_LOOP_END = (at("sp", 4 * word) for word in range(4))
_LOOP_CYCLES = 6
_MOST_POST_INDEX = 255


@dataclass(frozen=True)
class Tile:
    pixels: int
    channels: int
    """In a block. The last of an odd number has no partner."""
    blocks: int
    depth: int
    """Words in a widened patch, or bytes in one that is not widened."""
    word_pitch: int | None
    """Bytes from one word of a widened patch to its next. None for one pixel that is read as int8."""
    output_pitch: int
    is_packed: bool
    odd_stays_scaled: bool
    """Whether the stream's addend and shift of each odd channel allow for `RAW_SCALE_BITS`."""
    uniform: tuple[int, int, int] | None
    """The mantissa, addend and shift of every channel, if the stream does not hold them."""
    rounding: Rounding
    most_instructions: int
    """For the unrolled part of the reduction."""

    @property
    def pairs(self) -> int:
        return (self.channels + 1) // 2


def tile_kernel(tile: Tile) -> MicroKernel:
    """Each block's part of the stream is a start for each sum, the weights, and each channel's mantissa and addend.

    A word of four shifts comes before every fourth channel's mantissa.
    """
    return _Writer(tile).write()


class _Writer:
    def __init__(self, tile: Tile) -> None:
        self.tile = tile
        self.asm = Listing()
        self.reads_bytes = tile.word_pitch is None
        self.x_step = tile.word_pitch or 4
        self.x_count = 2 if self.reads_bytes else tile.pixels
        self.words_per_step = tile.pairs * (2 if self.reads_bytes else 1)
        lanes = 2 * tile.pairs
        wanted = max(self.x_count + self.words_per_step + (not tile.is_packed), 4)
        temporaries = min(wanted, 12 - tile.pixels * lanes)
        self.temporaries = list(REGISTERS[2 : 2 + temporaries])
        first = 2 + temporaries
        self.sums = [REGISTERS[first + pixel * lanes :][:lanes] for pixel in range(tile.pixels)]

    @cached_property
    def unrolling(self) -> tuple[int, int, int]:
        """The steps before the loop, the steps in it, and its turns."""
        steps = self.tile.depth // 4 if self.reads_bytes else self.tile.depth
        instructions = self.x_count + self.words_per_step * (2 + 2 * self.tile.pixels)
        most = min(
            self.tile.most_instructions // instructions, _MOST_POST_INDEX // max(self.x_step, 4 * self.words_per_step)
        )
        most = max(most, 1)
        if steps <= most:
            return steps, 0, 0
        copies = (self.tile.pixels - 1) * 2 * self.tile.pairs
        plans = [(steps % body, body, steps // body) for body in range(1, most + 1) if steps % body + body <= most + 1]
        return min(plans, key=lambda plan: plan[2] * _LOOP_CYCLES + (0 if plan[0] else copies))

    def write(self) -> MicroKernel:
        asm, tile = self.asm, self.tile
        before, body, turns = self.unrolling
        with frame(asm, [*self.temporaries, *(each for sums in self.sums for each in sums)], 4) as stack_bytes:
            asm("str", _Y, _Y_NOW)
            if tile.blocks > 1:
                asm("str", _X, _X_START)
                add_constant(asm, _Y, _Y, tile.blocks * tile.channels)
                asm("str", _Y, _Y_END)
            if turns > 1:
                add_constant(asm, _Y, _X, (before + body * turns) * self.x_step)
                asm("str", _Y, _X_LOOP_END)
            with asm.loop(tile.blocks > 1):
                self._reduce()
                self._store()
        return MicroKernel(
            stem=f"matmul_{tile.pixels}x{tile.channels}_dsp",
            summary=f"{tile.pixels} pixel(s) by {tile.blocks} x {tile.channels} channels, from a patch of "
            f"{tile.depth} {'int8' if self.reads_bytes else 'int16 pairs'}.",
            parameters="const void *patches, const void *stream, int8_t *y",
            lines=tuple(asm.lines),
            stack_bytes=stack_bytes,
            feature=Feature.DSP,
        )

    def _reduce(self) -> None:
        asm, starts = self.asm, self.sums[-1]
        before, body, turns = self.unrolling
        asm("ldm", f"{_STREAM}!", list(starts))
        if before:
            self._steps(before, starts)
        else:
            for sums in self.sums[:-1]:
                for total, start in zip(sums, starts, strict=True):
                    asm("mov", total, start)
        with asm.loop(turns > 1):
            self._steps(body)
            if turns > 1:
                asm("ldr", self.temporaries[0], _X_LOOP_END)
                asm("cmp", _X, self.temporaries[0])
        for _ in range(self.tile.depth % 4 if self.reads_bytes else 0):
            value = self.temporaries[0]
            asm("ldrsb", value, f"[{_X}]", 1)
            self._weights([([value], pair) for pair in range(self.tile.pairs)], 0, 4 * self.tile.pairs, None, None)

    def _steps(self, count: int, starts: Sequence[str] | None = None) -> None:
        """Goes backwards, so that the last load through each pointer is at offset 0 and can advance it for free."""
        values, pairs = self.temporaries[: self.x_count], range(self.tile.pairs)
        for step in reversed(range(count)):
            for index in reversed(range(1 if self.reads_bytes else self.x_count)):
                self._load(values[index], _X, step * self.x_step + 4 * index, count * self.x_step)
            operands = [[value] for value in values] if self.reads_bytes else [values]
            uses = [(each, pair) for each in operands for pair in pairs]
            step_bytes = 4 * self.words_per_step
            self._weights(uses, step * step_bytes, count * step_bytes, starts, values if self.reads_bytes else None)
            starts = None

    def _weights(
        self,
        uses: list[tuple[list[str], int]],
        offset: int,
        advance: int,
        starts: Sequence[str] | None,
        to_split: list[str] | None,
    ) -> None:
        """Multiplies by consecutive words of the stream. Loads stand together, so that they pipeline."""
        asm, free = self.asm, self.temporaries[self.x_count :]
        unpacked = None if self.tile.is_packed else free.pop()
        pending = list(enumerate(uses))[::-1]
        while pending:
            batch, pending = list(zip(free, pending, strict=False)), pending[len(free) :]
            for word, (index, _) in batch:
                self._load(word, _STREAM, offset + 4 * index, advance)
            if to_split:
                asm("sxtb16", to_split[1], f"{to_split[0]}, ror #8")
                asm("sxtb16", to_split[0], to_split[0])
                to_split = None
            for word, (_, (values, pair)) in batch:
                has_partner = 2 * pair + 1 < self.tile.channels
                if has_partner:
                    if unpacked:
                        asm("sxtb16", unpacked, f"{word}, ror #8")
                    self._accumulate(values, unpacked or word, 2 * pair + 1, starts)
                asm("sxtb16", word, word)
                self._accumulate(values, word, 2 * pair, starts)

    def _accumulate(self, values: list[str], word: str, lane: int, starts: Sequence[str] | None) -> None:
        for value, sums in zip(values, self.sums, strict=True):
            self.asm("smlad", sums[lane], value, word, (starts or sums)[lane])

    def _load(self, register: str, pointer: str, offset: int, advance: int) -> None:
        if offset:
            self.asm("ldr", register, at(pointer, offset))
        else:
            self.asm("ldr", register, f"[{pointer}]", advance)

    def _store(self) -> None:
        asm, tile = self.asm, self.tile
        for sums in self.sums:
            for lane in range(1, tile.channels, 2) if tile.is_packed else ():
                asm("sub", sums[lane], sums[lane], sums[lane - 1])
        y, shifts, *free = self.temporaries
        asm("ldr", y, _Y_NOW)
        scales: dict[int, tuple[str, str]] = {}
        if tile.uniform:
            scales = dict.fromkeys(range(tile.channels), (free[0], free[1]))
            for register, value in zip(free[:2], tile.uniform[:2], strict=True):
                asm.load_literal(register, value)
        for channel in range(tile.channels):
            if channel not in scales:
                scales |= self._load_scales(channel, shifts, free)
            if channel % 4 and not tile.uniform:
                asm("lsr", shifts, shifts, 8)
            for pixel, sums in enumerate(self.sums):
                self._requantize(sums[channel], channel, scales[channel], tile.uniform[2] if tile.uniform else shifts)
                self._store_byte(sums[channel], y, pixel * tile.output_pitch + channel)
            free += [*scales[channel], *(sums[channel] for sums in self.sums)]
        if tile.blocks > 1:
            asm("add", y, y, tile.channels)
            asm("str", y, _Y_NOW)
            asm("ldr", shifts, _Y_END)
            asm("ldr", _X, _X_START)
            asm("cmp", y, shifts)

    def _load_scales(self, first: int, shifts: str, free: list[str]) -> dict[int, tuple[str, str]]:
        """Loads for as many channels as there are registers, up to the next word of shifts."""
        count = min(len(free) // 2, self.tile.channels - first, 4 - first % 4)
        taken = in_order([free.pop() for _ in range(2 * count)])
        if first % 4 == 0:
            for register in (shifts, *taken):
                self.asm("ldr", register, f"[{_STREAM}]", 4)
        else:
            self.asm("ldm", f"{_STREAM}!", taken)
        return {first + index: (taken[2 * index], taken[2 * index + 1]) for index in range(count)}

    def _requantize(self, total: str, channel: int, scale: tuple[str, str], shift: int | str) -> None:
        if channel % 2 and self.tile.odd_stays_scaled:
            self.tile.rounding.from_scaled(self.asm, total, *scale, shift)
            return
        if channel % 2 and self.tile.is_packed:
            self.asm("asr", total, total, RAW_SCALE_BITS)
        else:
            self.asm("add", total, total, total)
        self.tile.rounding.from_doubled(self.asm, total, *scale, shift, spare=_X)

    def _store_byte(self, value: str, y: str, offset: int) -> None:
        if offset > 4095:
            add_constant(self.asm, _X, y, offset)
            y, offset = _X, 0
        self.asm("strb", value, at(y, offset))
