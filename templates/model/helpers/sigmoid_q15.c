/* `x` is in units of 1 / (3 * 4096). Entry i of `table` is 65536 * sigmoid(i / 24) - 32768. */
static int32_t sigmoid_q15(const int16_t *table, int32_t x) {
  int32_t size = x < 0 ? -x : x, index = size >> 9, above_half = 16383;
  if (index < 255) above_half = ((table[index] << 9) + (size & 511) * (table[index + 1] - table[index]) + 512) >> 10;
  return 16384 + (x < 0 ? -above_half : above_half);
}
