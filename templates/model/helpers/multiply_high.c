/* a * b / 2^31, with halves rounded up. They are never both INT32_MIN. */
INLINE int32_t multiply_high(int32_t a, int32_t b) { return (int32_t)(((int64_t)a * b + 0x40000000) >> 31); }
