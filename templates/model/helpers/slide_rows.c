/* A line buffer holds the rows from `first` up to `end`; afterwards it starts with row `kept`. */
static void slide_rows(uint8_t *rows, int32_t row_bytes, int32_t first, int32_t kept, int32_t end) {
  if (kept > first) copy_bytes(rows, rows + (kept - first) * row_bytes, (end - kept) * row_bytes);
}
