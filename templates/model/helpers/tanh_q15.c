/* `x` is in units of 1 / (3 * 4096). Entry i of `table` is 32768 * tanh(i / 48). */
static int32_t tanh_q15(const int16_t *table, int32_t x) {
  int32_t size = x < 0 ? -x : x, index = size >> 8, result = 32767;
  if (index < 255) result = table[index] + (((size & 255) * (table[index + 1] - table[index]) + 128) >> 8);
  return x < 0 ? -result : result;
}
