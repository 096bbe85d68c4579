INLINE int64_t shift_right_i64(int64_t a, int64_t count) { return a >> ((uint64_t)count < 64 ? count : 63); }
