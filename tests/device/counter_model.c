/* A stand-in for a generated model. It adds the number of its runs to each input byte, so one run too many shows. */
#include <stdio.h>
#include <string.h>

#include "mcugen_server.h"

enum { BYTES = 600, INPUT = 0, OUTPUT = BYTES, RUNS = 2 * BYTES, ARENA_BYTES = RUNS + 1, SHORT_BYTES = 4 };

uint8_t mcugen_arena[ARENA_BYTES];

static void reset(void *arena) { ((uint8_t *)arena)[RUNS] = 0; }

static void run(void *arena) {
  uint8_t *bytes = arena;
  if (!memcmp(bytes, "trap", 4)) {
    printf("\r\nE: ***** BUS FAULT *****\r\nE: pc 0x00001234\r\n");
    mcugen_server_fault();
  }
  while (!memcmp(bytes, "hang", 4)) getchar();
  bytes[RUNS]++;
  mcugen_trace(0);
  for (int i = 0; i < BYTES; i++) bytes[OUTPUT + i] = (uint8_t)(bytes[INPUT + i] + bytes[RUNS]);
  mcugen_trace(1);
}

static mcugen_span_t locate_short(void *arena, unsigned index) {
  return (mcugen_span_t){(uint8_t *)arena + (index ? OUTPUT : INPUT), SHORT_BYTES};
}

static mcugen_span_t locate_long(void *arena, unsigned index) {
  return (mcugen_span_t){locate_short(arena, index).start, BYTES};
}

const mcugen_model_t mcugen_models[] = {
    {"short", ARENA_BYTES, 1, 1, reset, run, locate_short},
    {"long", ARENA_BYTES, 1, 1, reset, run, locate_long},
};
const unsigned mcugen_model_count = 2;
