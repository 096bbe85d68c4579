/* 1 / value in Q0.31, once `value`, which is above 0, is shifted to lie from 1 to below 2. */
INLINE int32_t normalized_reciprocal(int32_t value) {
  return one_over_one_plus((int32_t)(((uint32_t)value << leading_zeros(value)) & 0x7fffffff));
}
