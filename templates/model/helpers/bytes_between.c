/* For micro-kernels on 32-bit cores, which add it to `from` again. */
INLINE int32_t bytes_between(const void *from, const void *to) { return (int32_t)((uintptr_t)to - (uintptr_t)from); }
