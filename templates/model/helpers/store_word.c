INLINE void store_word(void *to, int32_t word) { __builtin_memcpy(to, &word, sizeof word); }
