/* Defined for every operand: a division by zero gives zero, and the one quotient that overflows wraps around. */
static int64_t divide_i64(int64_t a, int64_t b) {
  if (b == 0) return 0;
  return b == -1 ? (int64_t)(0 - (uint64_t)a) : a / b;
}
