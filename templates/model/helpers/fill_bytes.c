INLINE void fill_bytes(void *to, int32_t value, int32_t count) { memset(to, value, (size_t)count); }
