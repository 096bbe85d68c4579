/* value * mantissa * 2^(exponent - 31), rounded twice, as TensorFlow Lite Micro does. */
INLINE int32_t requantize(int32_t value, int32_t mantissa, int32_t exponent) {
  int32_t widened = exponent > 0 ? (int32_t)((uint32_t)value << exponent) : value;
  int32_t product = (int32_t)(((int64_t)widened * mantissa + 0x40000000) >> 31);
  if (exponent >= 0) return product;
  /* Halves round away from zero. Two shifts, so that adding the half cannot overflow. */
  return (((product + (product >> 31)) >> (-exponent - 1)) + 1) >> 1;
}
