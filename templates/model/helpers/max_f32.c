INLINE float max_f32(float a, float b) { return a < b ? b : a; }
