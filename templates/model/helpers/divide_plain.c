/* C's division, made safe: 0 for a divisor of 0, and wrapping where it overflows. */
INLINE int32_t divide_plain(int32_t a, int32_t b) { return b == 0 ? 0 : b == -1 ? (int32_t)(0u - (uint32_t)a) : a / b; }
