/* The RPC server that `mcugen verify`, `run`, `bench` and `tune` talk to. It is not part of your application. */
#ifndef MCUGEN_SERVER_H
#define MCUGEN_SERVER_H

#include <stddef.h>
#include <stdint.h>

typedef struct {
  const void *start;
  uint32_t bytes;
} mcugen_span_t;

typedef struct {
  const char *id;
  uint32_t arena_bytes;
  uint16_t input_count;
  uint16_t output_count;
  void (*reset)(void *arena);
  void (*run)(void *arena);
  mcugen_span_t (*locate)(void *arena, unsigned index); /* the inputs, then the outputs */
} mcugen_model_t;

/* mcugen_models.c defines these. The models take turns in one arena. */
extern const mcugen_model_t mcugen_models[];
extern const unsigned mcugen_model_count;
extern uint8_t mcugen_arena[];

/* For fault handlers, after they have printed their dump: tells the host, then and at every later request. */
void mcugen_server_fault(void);

/* Models that are built with MCUGEN_TRACE call this after each kernel. */
void mcugen_trace(unsigned layer);

#endif
