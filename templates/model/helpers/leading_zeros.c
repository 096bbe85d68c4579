/* Of a value above 0. */
INLINE int32_t leading_zeros(int32_t value) {
#if defined(__GNUC__) && defined(__ARM_FEATURE_CLZ)
  return __builtin_clz((uint32_t)value);
#else
  int32_t zeros = 1;
  for (; value < 0x40000000; value <<= 1) ++zeros;
  return zeros;
#endif
}
