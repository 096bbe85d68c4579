/* value * 2^bits, within int32. */
INLINE int32_t shift_saturating(int32_t value, int32_t bits) {
  if (value > INT32_MAX >> bits) return INT32_MAX;
  return value < INT32_MIN >> bits ? INT32_MIN : (int32_t)((uint32_t)value << bits);
}
