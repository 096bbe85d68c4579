/* ln x in Q5.26, for x >= 1 in Q12.19: a power of the square root of two, and a rational function of the rest. */
static int32_t log_of_sum(int32_t x) {
  const int32_t root_half = 1518500250, centre = 1805811301, log_two = 1488522236;
  int32_t zeros = leading_zeros(x), headroom = leading_zeros(multiply_high(x, root_half)) - 1;
  int32_t rest = min_i32(shift_saturating(multiply_high(x << (zeros - 1), root_half), 1), shift_saturating(x, headroom));
  int32_t power = max_i32(4 * (12 - zeros) + 1, 4 * (12 - headroom) - 1) * (1 << 23);
  int32_t mean = (int32_t)(((int64_t)rest + centre + 1) >> 1), gap = 2 * (rest - centre);
  int32_t gap2 = multiply_high(gap, gap);
  int32_t numerator = multiply_high(gap, rest) + multiply_high(multiply_high(gap, gap2), 117049297);
  int32_t factor = 1057819769 + gap + multiply_high(gap2, 127690142);
  int32_t inverse = one_over_one_plus(multiply_high(mean, factor) + multiply_high(gap, 638450708));
  return 2 * (multiply_high(power, log_two) + multiply_high(shift_rounding(numerator, 6), inverse));
}
