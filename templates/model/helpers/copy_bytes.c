/* Copies forward, so `to` may overlap `from` if it is lower. A small libc's own copy moves one byte at a time. */
static void copy_bytes(void *to, const void *from, int32_t count) {
#if defined(__GNUC__) && defined(__ARM_FEATURE_MVE)
  if (count <= 0) return;
  __asm__ volatile("dlstp.8 lr, %2\n1: vldrb.u8 q0, [%1], #16\n vstrb.8 q0, [%0], #16\n letp lr, 1b"
                   : "+r"(to), "+r"(from) : "r"(count) : "lr", "d0", "d1", "memory");
#elif defined(__GNUC__) && defined(__ARM_FEATURE_UNALIGNED) && !defined(__aarch64__)
  typedef struct __attribute__((packed, may_alias)) { uint32_t value; } word;
  word *out = to;
  const word *in = from;
  for (; count >= 16; count -= 16, in += 4, out += 4) {
    uint32_t a = in[0].value, b = in[1].value, c = in[2].value, d = in[3].value;
    out[0].value = a, out[1].value = b, out[2].value = c, out[3].value = d;
  }
  for (; count >= 4; count -= 4) out++->value = in++->value;
  for (int32_t i = 0; i < count; ++i) ((volatile uint8_t *)out)[i] = ((const uint8_t *)in)[i];
#else
  if ((uintptr_t)from - (uintptr_t)to < (uintptr_t)count) memmove(to, from, (size_t)count);
  else memcpy(to, from, (size_t)count);
#endif
}
