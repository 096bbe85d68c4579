INLINE int64_t shift_left_i64(int64_t a, int64_t count) { return (uint64_t)count < 64 ? (int64_t)((uint64_t)a << count) : 0; }
