/* Adds the two odd bytes of `word` to the two halves of `sums`. */
INLINE int32_t add_odd_bytes(int32_t sums, int32_t word) {
  __asm__("sxtab16 %0, %0, %1, ror #8" : "+r"(sums) : "r"(word));
  return sums;
}
