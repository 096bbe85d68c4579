/* A fraction is cut to zero, and a result that overflows wraps around. */
static int64_t power_i64(int64_t base, int64_t exponent) {
  uint64_t result = 1, square = (uint64_t)base;
  if (exponent < 0 && base != 1 && base != -1) return 0;
  for (uint64_t bits = (uint64_t)exponent; bits; bits >>= 1, square *= square) {
    if (bits & 1) result *= square;
  }
  return (int64_t)result;
}
