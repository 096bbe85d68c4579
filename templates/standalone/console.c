/* Sends the application's printf() to the port, for newlib and for picolibc. */
#include <stddef.h>
#include <stdio.h>

#include "mcugen_port.h"

static void put(char character) {
  if (character == '\n') mcugen_port_write('\r');
  mcugen_port_write((uint8_t)character);
}

#ifdef __PICOLIBC__

static int put_to_stream(char character, FILE *stream) {
  (void)stream;
  put(character);
  return (unsigned char)character;
}

static FILE console = FDEV_SETUP_STREAM(put_to_stream, NULL, NULL, _FDEV_SETUP_WRITE);
FILE *const stdout = &console;
FILE *const stderr = &console;

#else

extern char mcugen_heap_start[], mcugen_heap_end[];

int _write(int file, const char *text, int count) {
  (void)file;
  for (int index = 0; index < count; index++) put(text[index]);
  return count;
}

/* newlib's printf() allocates. The models do not. */
void *_sbrk(ptrdiff_t increment) {
  static char *top = mcugen_heap_start;
  if (increment > mcugen_heap_end - top) return (void *)-1;
  top += increment;
  return top - increment;
}

/* The rest of what stdio links. libnosys has these too, but each of its own draws a warning from the linker. */
static int unsupported(void) { return -1; }
#define UNSUPPORTED(name) int name(void) __attribute__((weak, alias("unsupported")))
UNSUPPORTED(_close);
UNSUPPORTED(_fstat);
UNSUPPORTED(_isatty);
UNSUPPORTED(_lseek);
UNSUPPORTED(_read);

#endif
