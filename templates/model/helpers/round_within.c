/* The nearest integer from `low` to `high`, halves away from zero, without libm. NaN gives `low`. */
static int32_t round_within(float value, int32_t low, int32_t high) {
  if (!(value > (float)low)) return low;
  if (value >= (float)high) return high;
  int32_t whole = (int32_t)value;
  float rest = value - (float)whole;
  return whole + (rest >= 0.5f) - (rest <= -0.5f);
}
