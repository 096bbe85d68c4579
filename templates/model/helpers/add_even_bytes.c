/* Adds the two even bytes of `word` to the two halves of `sums`. */
INLINE int32_t add_even_bytes(int32_t sums, int32_t word) {
  __asm__("sxtab16 %0, %0, %1" : "+r"(sums) : "r"(word));
  return sums;
}
