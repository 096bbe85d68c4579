INLINE float min_f32(float a, float b) { return b < a ? b : a; }
