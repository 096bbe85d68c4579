/* a / b * mantissa * 2^(exponent - 31) for 17-bit values, as TensorFlow Lite Micro rounds it. A b of 0 counts as 1. */
static int32_t divide_steps(int32_t a, int32_t b, int32_t mantissa, int32_t exponent) {
  if (a == 0) return 0;
  if (b < 0) a = -a, b = -b;
  if (b == 0) b = 1;
  int32_t headroom = leading_zeros(2 * (a < 0 ? ~a : a) + 1);
  int32_t quotient = multiply_high(multiply_high((int32_t)((uint32_t)a << headroom), normalized_reciprocal(b)), mantissa);
  int32_t bits = 31 - leading_zeros(b) + headroom - exponent;
  return bits > 0 ? shift_rounding(quotient, bits) : quotient;
}
