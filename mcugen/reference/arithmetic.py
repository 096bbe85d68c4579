"""Fixed-point arithmetic on int64 arrays that hold 32-bit values. Qm.n has m integer bits and n fraction bits."""

import math

import numpy as np

from mcugen.graph import Array
from mcugen.graph.fixed_point import LogisticScaling
from mcugen.graph.int16_tables import sigmoid_table

Integers = Array | int

INT32_MIN = -(2**31)
INT32_MAX = 2**31 - 1


def q31(value: float) -> int:
    return round(value * 2**31)


def wrap32(x: Integers) -> Array:
    return np.asarray(x, np.int64).astype(np.int32).astype(np.int64)


def saturate32(x: Integers) -> Array:
    return np.asarray(np.clip(x, INT32_MIN, INT32_MAX))


def multiply_high(a: Integers, b: Integers) -> Array:
    """`a * b / 2**31`, with halves rounded up."""
    return np.asarray(np.minimum((np.asarray(a, np.int64) * b + 2**30) >> 31, INT32_MAX))


def shift_right(x: Integers, bits: Integers) -> Array:
    """`x / 2**bits`, with halves rounded away from zero."""
    half = (np.int64(1) << bits) >> 1
    return np.asarray(np.sign(x) * ((np.abs(x) + half) >> bits))


def rescale(x: Integers, mantissa: Integers, exponent: Integers) -> Array:
    """`x * mantissa * 2**(exponent - 31)`, rounded twice."""
    widened = wrap32(np.asarray(x, np.int64) << np.maximum(exponent, 0))
    return shift_right(multiply_high(widened, mantissa), np.maximum(np.negative(exponent), 0))


def rescale_wide(x: Array, mantissa: Integers, exponent: Integers) -> Array:
    """The same for a 48-bit `x`: the mantissa is cut to 16 bits, and there is one rounding."""
    short = np.minimum((np.asarray(mantissa, np.int64) + 2**15) >> 16, 2**15 - 1)
    bits = 15 - np.asarray(exponent, np.int64)
    return wrap32((x * short + (1 << (bits - 1))) >> bits)


def leading_zeros(x: Array) -> Array:
    """Of a value from 0 to below 2**32."""
    return np.asarray(32 - np.frexp(x.astype(np.float64))[1], np.int64)


def exp_of_negative(x: Array, integer_bits: int) -> Array:
    """e**x in Q0.31, for x <= 0: a polynomial over a quarter, times a constant for each higher bit of x."""
    fraction_bits = 31 - integer_bits
    quarter = 1 << (fraction_bits - 2)
    within_quarter = (x & (quarter - 1)) - quarter
    t = (within_quarter << integer_bits) + q31(1 / 8)
    t2 = multiply_high(t, t)
    t3, t4 = multiply_high(t2, t), multiply_high(t2, t2)
    tail = shift_right(multiply_high(shift_right(t4, 2) + t3, q31(1 / 3)) + t2, 1)
    centre = q31(math.exp(-1 / 8))
    result = centre + multiply_high(centre, t + tail)
    quarters = within_quarter - x
    for power in range(-2, min(integer_bits, 5)):
        is_set = (quarters >> (fraction_bits + power)) & 1
        result = np.where(is_set, multiply_high(result, q31(math.exp(-(2.0**power)))), result)
    return np.where(x == 0, INT32_MAX, result)


def inverse_of_half_sum(x: Array) -> Array:
    """2 / (1 + x) in Q2.29, for x in Q0.31 from 0 to 1: three Newton steps."""
    half_sum = (x + INT32_MAX + 1) >> 1
    estimate = round(48 / 17 * 2**29) + multiply_high(half_sum, round(-32 / 17 * 2**29))
    for _ in range(3):
        error = 2**29 - multiply_high(half_sum, estimate)
        estimate = estimate + saturate32(multiply_high(estimate, error) << 2)
    return estimate


def one_over_one_plus(x: Array) -> Array:
    """1 / (1 + x) in Q0.31."""
    return saturate32(inverse_of_half_sum(x) << 1)


def reciprocal(x: Array, integer_bits: int) -> tuple[Array, Array]:
    """(fraction in Q0.31, shift) such that 1 / x = fraction / 2**shift, for x > 0."""
    zeros = leading_zeros(x)
    return one_over_one_plus((x << zeros) - 2**31), integer_bits - zeros


def logarithm(x: Array) -> Array:
    """ln x in Q5.26, for x >= 1 in Q12.19: a power of the square root of two, and a rational function of the rest."""
    root_half, fourth_root_two = q31(0.5**0.5), 2**0.25
    zeros = leading_zeros(x)
    headroom = leading_zeros(multiply_high(x, root_half)) - 1
    rest = np.minimum(saturate32(multiply_high(x << (zeros - 1), root_half) << 1), saturate32(x << headroom))
    power = np.maximum(((12 - zeros) << 25) + 2**23, ((12 - headroom) << 25) - 2**23)

    centre = q31(1 / fourth_root_two)
    mean, gap = (rest + centre + 1) >> 1, 2 * (rest - centre)
    gap2 = multiply_high(gap, gap)
    numerator = multiply_high(gap, rest) + multiply_high(multiply_high(gap, gap2), q31(11 / 240 * fourth_root_two))
    factor = q31(2 / fourth_root_two - fourth_root_two) + gap + multiply_high(gap2, q31(fourth_root_two / 20))
    denominator = multiply_high(mean, factor) + multiply_high(gap, q31(fourth_root_two / 4))
    quotient = multiply_high(shift_right(numerator, 6), one_over_one_plus(denominator))
    return saturate32((multiply_high(power, q31(math.log(2))) + quotient) << 1)


def inverse_square_root(x: Array) -> tuple[Array, Array]:
    """1 / sqrt(x) as a mantissa and an exponent, for x >= 0: five Newton steps in Q3.28. 0 counts as 1."""
    is_one = x <= 1
    x = np.maximum(x, 2)
    pairs = (leading_zeros(x) - 3) // 2
    half = shift_right(((x << 2 * np.maximum(pairs, 0)) >> 2 * np.maximum(-pairs, 0)) >> 1, 1)
    estimate = np.full_like(x, 2**28)
    for _ in range(5):
        cube = saturate32(multiply_high(multiply_high(estimate, estimate), estimate) << 6)
        estimate = saturate32((multiply_high(estimate, 3 * 2**27) - multiply_high(half, cube)) << 3)
    mantissa = multiply_high(estimate, q31(0.5**0.5)) << np.maximum(pairs - 11, 0)
    return np.where(is_one, INT32_MAX, mantissa), np.where(is_one, 0, np.minimum(pairs - 11, 0))


def logistic_16(x: Array, function: str, scaling: LogisticScaling) -> Array:
    """The sigmoid or the tanh in Q0.15. One table serves both: tanh(x) = 2 * sigmoid(2 * x) - 1."""
    table = sigmoid_table().astype(np.int64)
    scaled = (x.astype(np.int64) * scaling.factor + (1 << scaling.shift >> 1)) >> scaling.shift
    bits = 8 if function == "tanh" else 9
    entry, rest = np.divmod(np.abs(scaled), 1 << bits)
    index = np.minimum(entry, 254)
    value = (table[index] << bits) + rest * (table[index + 1] - table[index])
    if function == "tanh":
        magnitude = np.where(entry > 254, 32767, (value - 2**23 + 2**7) >> 8)
        return np.where(scaled >= 0, magnitude, -magnitude)
    upper = np.where(entry > 254, 32767, (value + 2**9) >> 10)
    return np.where(scaled >= 0, upper, 32768 - upper)


def interpolate(table: Array, x: Array) -> Array:
    """Between the 513 entries of a table that spans int16, in which `x` is first saturated."""
    index, rest = np.divmod(np.clip(x, -32768, 32767) + 32768, 128)
    low, high = table[index].astype(np.int64), table[index + 1]
    return np.asarray(low + (((high - low) * rest + 64) >> 7))
