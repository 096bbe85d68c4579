/* Both lie in the arena. */
INLINE int32_t bytes_between(const void *from, const void *to) { return (int32_t)((const char *)to - (const char *)from); }
