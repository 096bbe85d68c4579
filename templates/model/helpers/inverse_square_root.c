/* 1 / sqrt(x) as a mantissa and an exponent: five Newton steps in Q3.28. An x of 0 counts as 1. */
static int32_t inverse_square_root(int32_t x, int32_t *exponent) {
  *exponent = 0;
  if (x <= 1) return INT32_MAX;
  int32_t pairs = (leading_zeros(x) - 3) >> 1;
  int32_t half = shift_rounding((pairs < 0 ? x >> 2 : x << 2 * pairs) >> 1, 1), estimate = 1 << 28;
  for (int32_t step = 0; step < 5; ++step) {
    int32_t cube = shift_saturating(multiply_high(multiply_high(estimate, estimate), estimate), 6);
    estimate = shift_saturating(multiply_high(estimate, 3 << 27) - multiply_high(half, cube), 3);
  }
  estimate = multiply_high(estimate, 1518500250);
  if (pairs > 11) return estimate << (pairs - 11);
  *exponent = pairs - 11;
  return estimate;
}
