"""The int8 engine for the DSP extension: lays the weights out for `tile`, and calls it."""

import numpy as np

from mcugen.backend.isa.dsp.rounding import Rounding
from mcugen.backend.isa.dsp.tile import RAW_SCALE_BITS, Tile, tile_kernel
from mcugen.backend.isa.dsp.widen import NO_TAP, pairs_of_run, widen
from mcugen.backend.isa.engine import MOST_MACS_IN_COLD_CODE, BlockStream, Engine, Product, words
from mcugen.backend.isa.sums import MOST_SHIFT, Sums
from mcugen.backend.kernel import KernelBuilder
from mcugen.backend.library import Goal
from mcugen.backend.tir.expressions import Expr
from mcugen.backend.tir.function import Buffer
from mcugen.graph import Array, DType

# With its requantization, a loop of this many instructions stays within the 1 KiB flash cache of small parts.
_HOT_INSTRUCTIONS = 224
_COLD_INSTRUCTIONS = 60


def tiles(product: Product) -> list[tuple[int, int]]:
    """(pixels, channels). 2x4 takes 15 cycles for 16 MACs; 3x2 takes 12 for 12, and reads a third less flash."""
    if product.pixels == 1:
        return [(1, 6), (1, 4)]
    return [(2, 4), (3, 2)] if product.channels > 2 or product.pixels < 3 else [(3, 2), (2, 4)]


class DspEngine(Engine):
    def __init__(self, b: KernelBuilder, product: Product, sums: Sums, pixels: int, block: int) -> None:
        super().__init__(b, product)
        self.pixels, self._sums = pixels, sums
        # Widening pays only where more than one pixel shares the weights' unpacking.
        self.rereads_input = self._reads_bytes = pixels == 1 and product.is_contiguous
        self._pairs = self._order_taps()
        weights = sums.weights.reshape(product.groups, product.channels, -1)
        odd = np.arange(len(sums.weights)) % product.channels % 2 == 1
        halves = 256 * weights[:, 1::2] + weights[:, : product.channels - 1 : 2]
        self._is_packed = bool((sums.reach[odd] < 2**23).all() and (halves >= -(2**15)).all())
        self._odd_stays_scaled = (
            self._is_packed
            and sums.rounds_up
            and not sums.is_uniform
            and bool((sums.shifts[odd] + RAW_SCALE_BITS <= MOST_SHIFT).all())
        )
        self._stream = BlockStream(b, product, block, self._block_words)
        if not self._reads_bytes:
            self._patches = b.scratch("patches", pixels * len(self._pairs), DType.INT32)

    def take(self, slot: Expr, run: Expr, source: Buffer, count: int = 1, pitch: int = 0) -> None:
        length = self.product.run_length
        run_words = len(pairs_of_run(length)) * self.pixels
        kernel = widen(length, count, pitch, 4 * self.pixels, 4 * run_words)
        self.b.run(kernel, source.address(), self._patches.address(run * run_words + slot))

    def multiply(self, slot: Expr, count: int, group: Expr, y: Buffer) -> None:
        self._multiply(self._patches.after(slot), count, group, y)

    def multiply_contiguous(self, x: Buffer, count: int, y: Buffer) -> None:
        if self._reads_bytes:
            self._multiply(x, 1, 0, y)
            return
        depth = self.product.depth
        self.b.run(widen(depth, count, depth, 4 * self.pixels, 4), x.address(), self._patches.address())
        self.multiply(0, count, 0, y)

    def _multiply(self, patches: Buffer, count: int, group: Expr, y: Buffer) -> None:
        self._stream.run(lambda channels, blocks: tile_kernel(self._tile(count, channels, blocks)), patches, group, y)

    def _tile(self, pixels: int, channels: int, blocks: int) -> Tile:
        product, sums = self.product, self._sums
        calls = product.pixels // self.pixels if pixels == self.pixels else 1
        macs = calls * pixels * channels * blocks * product.depth
        is_hot = self.b.goal is not Goal.FLASH and macs > max(MOST_MACS_IN_COLD_CODE, product.node.macs // 16)
        return Tile(
            pixels=pixels,
            channels=channels,
            blocks=blocks,
            depth=product.depth if self._reads_bytes else len(self._pairs),
            word_pitch=None if self._reads_bytes else 4 * self.pixels,
            output_pitch=product.output_pitch,
            is_packed=self._is_packed,
            odd_stays_scaled=self._odd_stays_scaled,
            uniform=(int(sums.mantissas[0]), sums.addend(0), int(sums.shifts[0])) if sums.is_uniform else None,
            rounding=Rounding.of(sums),
            most_instructions=_HOT_INSTRUCTIONS if is_hot else _COLD_INSTRUCTIONS,
        )

    def _order_taps(self) -> Array:
        """The two taps that each word of a patch holds."""
        length = self.product.run_length
        if self._reads_bytes:
            whole = length - length % 4
            return np.array([*pairs_of_run(whole), *((tap, NO_TAP) for tap in range(whole, length))])
        pairs = np.array(pairs_of_run(length))
        return np.concatenate(
            [np.where(pairs == NO_TAP, NO_TAP, pairs + run * length) for run in range(self.product.runs)]
        )

    def _block_words(self, first: int, count: int) -> Array:
        sums, lanes = self._sums, count + count % 2
        # A spare row and column of zeros stand for a missing partner and for NO_TAP.
        weights = np.pad(sums.weights[first : first + count], ((0, lanes - count), (0, 1)))[:, self._pairs]
        starts = np.pad(sums.biases[first : first + count], (0, lanes - count))
        if self._is_packed:
            starts[1::2] = 256 * starts[1::2] + starts[::2]
        halves = 256 * weights[1::2] + (weights[::2] if self._is_packed else weights[::2] & 0xFF)
        parts: list[Array | list[int]] = [starts.tolist(), halves.transpose(1, 0, 2).astype("<i2")]
        extra_bits = [RAW_SCALE_BITS * (self._odd_stays_scaled and lane % 2) for lane in range(count)]
        shifts = (sums.shifts[first : first + count] + extra_bits).astype(np.uint8)
        for lane in () if sums.is_uniform else range(count):
            parts += [shifts[lane : lane + 4]] if lane % 4 == 0 else []
            parts.append([int(sums.mantissas[first + lane]), sums.addend(first + lane, extra_bits[lane])])
        return words(*parts)
