/* A sum over int16 inputs times a multiplier, which TensorFlow Lite Micro first cuts to 16 bits. */
static int32_t requantize_wide_sum(int64_t sum, int32_t mantissa, int32_t exponent) {
  int32_t cut = mantissa < 0x7fff0000 ? (mantissa + 0x8000) >> 16 : 0x7fff;
  return (int32_t)((sum * cut + ((int64_t)1 << (14 - exponent))) >> (15 - exponent));
}
