/* One request, one reply. The host repeats a request until it is answered, so each must be safe to repeat:
 * a repeated RUN or STEP gets the stored result, and the others change nothing the second time.
 */
#include "mcugen_server.h"

#include <string.h>

#include "mcugen_frame.h"
#include "mcugen_port.h"

#ifndef MCUGEN_BUILD_ID
#define MCUGEN_BUILD_ID "unknown"
#endif

#ifdef MCUGEN_TRACE
enum { TRACED = 1 };
#else
enum { TRACED = 0 };
#endif

enum { PROTOCOL_VERSION = 1, HEADER_BYTES = 7, REPLY = 0x80, RUN_FINISHED = 0xffff, DIRT = 0xa5 };
enum { HELLO = 1, RESET, WRITE, READ, RUN, STEP };
enum { OK, NO_SESSION, BAD_REQUEST, FAULT };

typedef struct {
  uint8_t kind;
  uint32_t session;
  uint16_t sequence;
  const uint8_t *body;
  size_t body_bytes;
} request_t;

static mcugen_parser_t parser;
static request_t request;
static bool request_waits; /* it arrived between two steps and ended the stepping */

static uint32_t session; /* 0 until the first HELLO, which is how the host notices a reset */
static uint16_t last_sequence;
static const mcugen_model_t *model;

static bool stepping;
static uint64_t start_ticks, timer_overhead;
static struct {
  uint16_t layer;
  uint64_t ticks;
} result;

static mcugen_writer_t begin_reply(uint8_t status) {
  mcugen_writer_t reply = mcugen_frame_begin();
  mcugen_frame_put_number(&reply, request.kind | REPLY, 1);
  mcugen_frame_put_number(&reply, request.session, 4);
  mcugen_frame_put_number(&reply, request.sequence, 2);
  mcugen_frame_put_number(&reply, status, 1);
  return reply;
}

static void send_status(uint8_t status) {
  mcugen_writer_t reply = begin_reply(status);
  mcugen_frame_end(&reply);
}

static void send_result(void) {
  mcugen_writer_t reply = begin_reply(OK);
  mcugen_frame_put_number(&reply, result.layer, 2);
  mcugen_frame_put_number(&reply, result.ticks, 8);
  mcugen_frame_end(&reply);
}

static void put_text(mcugen_writer_t *reply, const char *text) {
  mcugen_frame_put_number(reply, strlen(text), 1);
  mcugen_frame_put(reply, text, strlen(text));
}

static void put_model(mcugen_writer_t *reply, const mcugen_model_t *described) {
  put_text(reply, described->id);
  mcugen_frame_put_number(reply, described->arena_bytes, 4);
  mcugen_frame_put_number(reply, described->input_count, 2);
  mcugen_frame_put_number(reply, described->output_count, 2);
  for (unsigned index = 0; index < (unsigned)described->input_count + described->output_count; index++) {
    const mcugen_span_t span = described->locate(mcugen_arena, index);
    mcugen_frame_put_number(reply, (uint32_t)((const uint8_t *)span.start - mcugen_arena), 4);
    mcugen_frame_put_number(reply, span.bytes, 4);
  }
}

static void handle_hello(void) {
  session = request.session;
  model = NULL;
  mcugen_writer_t reply = begin_reply(OK);
  mcugen_frame_put_number(&reply, PROTOCOL_VERSION, 1);
  mcugen_frame_put_number(&reply, TRACED, 1);
  mcugen_frame_put_number(&reply, MCUGEN_MAX_PAYLOAD_BYTES, 4);
  mcugen_frame_put_number(&reply, mcugen_port_tick_hz(), 4);
  put_text(&reply, MCUGEN_BUILD_ID);
  mcugen_frame_put_number(&reply, mcugen_model_count, 1);
  for (unsigned index = 0; index < mcugen_model_count; index++) put_model(&reply, &mcugen_models[index]);
  mcugen_frame_end(&reply);
}

static uint8_t handle_reset(void) {
  if (request.body_bytes != 1 || request.body[0] >= mcugen_model_count) return BAD_REQUEST;
  model = &mcugen_models[request.body[0]];
  memset(mcugen_arena, DIRT, model->arena_bytes); /* an application's arena need not start as zeros either */
  model->reset(mcugen_arena);
  return OK;
}

static bool is_in_arena(uint32_t offset, size_t count) {
  return model && offset <= model->arena_bytes && count <= model->arena_bytes - offset;
}

static uint8_t handle_write(void) {
  if (request.body_bytes < 4) return BAD_REQUEST;
  const uint32_t offset = mcugen_frame_number(request.body, 4);
  if (!is_in_arena(offset, request.body_bytes - 4)) return BAD_REQUEST;
  memcpy(mcugen_arena + offset, request.body + 4, request.body_bytes - 4);
  return OK;
}

static void handle_read(void) {
  const uint32_t offset = mcugen_frame_number(request.body, 4), count = mcugen_frame_number(request.body + 4, 4);
  if (request.body_bytes != 8 || !is_in_arena(offset, count)) {
    send_status(BAD_REQUEST);
    return;
  }
  mcugen_writer_t reply = begin_reply(OK);
  mcugen_frame_put(&reply, mcugen_arena + offset, count);
  mcugen_frame_end(&reply);
}

static void note_result(unsigned layer, uint64_t end_ticks) {
  const uint64_t elapsed = end_ticks - start_ticks;
  result.layer = (uint16_t)layer;
  result.ticks = elapsed > timer_overhead ? elapsed - timer_overhead : 0;
}

static void handle_run(void) {
  if (!model || (request.kind == STEP && !TRACED)) {
    send_status(BAD_REQUEST);
    return;
  }
  stepping = request.kind == STEP;
  start_ticks = mcugen_port_ticks();
  model->run(mcugen_arena);
  note_result(RUN_FINISHED, mcugen_port_ticks());
  stepping = false;
  if (!request_waits) send_result();
}

/* A damaged frame gets no reply: while sending one, a polled UART would lose the start of the next frame. */
static void receive_frame(void) {
  for (;;) {
    if (!mcugen_frame_parse(&parser, mcugen_port_read())) continue;
    if (parser.payload_bytes >= HEADER_BYTES && !(parser.bytes[0] & REPLY)) {
      request = (request_t){
          .kind = parser.bytes[0],
          .session = mcugen_frame_number(parser.bytes + 1, 4),
          .sequence = (uint16_t)mcugen_frame_number(parser.bytes + 5, 2),
          .body = parser.bytes + HEADER_BYTES,
          .body_bytes = parser.payload_bytes - HEADER_BYTES,
      };
      return;
    }
  }
}

/* Answers all that leaves the model as it is, until a request comes that does not. */
static void await_command(void) {
  for (;;) {
    receive_frame();
    const bool repeated = request.sequence == last_sequence;
    if (request.kind == HELLO) {
      last_sequence = request.sequence;
      return;
    }
    if (session == 0 || request.session != session) {
      send_status(NO_SESSION);
    } else if (!repeated && request.sequence != (uint16_t)(last_sequence + 1)) {
      send_status(BAD_REQUEST);
    } else if (repeated && (request.kind == RUN || request.kind == STEP)) {
      send_result();
    } else {
      last_sequence = request.sequence;
      if (request.kind != READ) return;
      handle_read();
    }
  }
}

void mcugen_trace(unsigned layer) {
  const uint64_t end_ticks = mcugen_port_ticks();
  if (!stepping) return;
  note_result(layer, end_ticks);
  send_result();
  await_command();
  stepping = request.kind == STEP;
  request_waits = !stepping;
  start_ticks = mcugen_port_ticks();
}

void mcugen_server_fault(void) {
  parser.received = 0;
  for (;;) {
    send_status(FAULT);
    receive_frame();
  }
}

/* The least of a few tries, since an interrupt or a cold cache can lengthen one. */
static uint64_t measure_timer_overhead(void) {
  uint64_t least = UINT64_MAX;
  for (int attempt = 0; attempt < 4; attempt++) {
    const uint64_t start = mcugen_port_ticks(), elapsed = mcugen_port_ticks() - start;
    if (elapsed < least) least = elapsed;
  }
  return least;
}

int main(void) {
  mcugen_port_init();
  timer_overhead = measure_timer_overhead();
  for (;;) {
    if (!request_waits) await_command();
    request_waits = false;
    switch (request.kind) {
      case HELLO: handle_hello(); break;
      case RESET: send_status(handle_reset()); break;
      case WRITE: send_status(handle_write()); break;
      case RUN:
      case STEP: handle_run(); break;
      default: send_status(BAD_REQUEST);
    }
  }
}
