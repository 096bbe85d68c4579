/* value / 2^bits, with halves rounded away from zero, for any `bits` from 1 up. */
INLINE int32_t shift_rounding(int32_t value, int32_t bits) {
  int32_t halves = (value + (value >> 31)) >> (bits < 32 ? bits - 1 : 31);
  return (halves >> 1) + (halves & 1);
}
