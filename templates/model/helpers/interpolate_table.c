/* Between the 513 entries of a table that spans int16, in which `value` is first saturated. */
static int32_t interpolate_table(const int16_t *table, int32_t value) {
  int32_t place = min_i32(max_i32(value, -32768), 32767) + 32768;
  const int16_t *pair = table + (place >> 7);
  return pair[0] + (((pair[1] - pair[0]) * (place & 127) + 64) >> 7);
}
