/* 1 / (1 + x) in Q0.31, for x from 0 to 1: three Newton steps in Q2.29, from 48/17 - 32/17 * (1 + x) / 2. */
static int32_t one_over_one_plus(int32_t x) {
  int32_t half_sum = (x >> 1) + 0x40000000;
  int32_t estimate = 1515870810 + multiply_high(half_sum, -1010580540);
  for (int32_t step = 0; step < 3; ++step) {
    estimate += 4 * multiply_high(estimate, 0x20000000 - multiply_high(half_sum, estimate));
  }
  return estimate < 0x40000000 ? 2 * estimate : INT32_MAX;
}
