/* The port for a native process: standard input and output stand in for the serial port. */
#define _POSIX_C_SOURCE 200809L

#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#ifdef _WIN32
#include <fcntl.h>
#include <io.h>
#endif

#include "mcugen_port.h"

enum { NANOSECONDS = 1000000000 };

static int has_unsent_bytes;

void mcugen_port_init(void) {
#ifdef _WIN32
  _setmode(0, _O_BINARY);
  _setmode(1, _O_BINARY);
#endif
}

uint8_t mcugen_port_read(void) {
  if (has_unsent_bytes) fflush(stdout);
  has_unsent_bytes = 0;
  const int byte = getchar();
  if (byte == EOF) exit(EXIT_SUCCESS);
  return (uint8_t)byte;
}

void mcugen_port_write(uint8_t byte) {
  putchar(byte);
  has_unsent_bytes = 1;
}

uint64_t mcugen_port_ticks(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (uint64_t)now.tv_sec * NANOSECONDS + (uint64_t)now.tv_nsec;
}

uint32_t mcugen_port_tick_hz(void) { return NANOSECONDS; }
