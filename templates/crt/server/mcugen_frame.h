/* Frames on a byte stream: SLIP (RFC 1055) around a payload and its CRC-32. */
#ifndef MCUGEN_FRAME_H
#define MCUGEN_FRAME_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifndef MCUGEN_MAX_PAYLOAD_BYTES
#define MCUGEN_MAX_PAYLOAD_BYTES 272
#endif
#define MCUGEN_CRC_BYTES 4

/* All zero is a parser at the start of a frame. */
typedef struct {
  size_t received;
  size_t payload_bytes; /* of the frame that was last completed */
  bool escaped;
  bool damaged;
  uint8_t bytes[MCUGEN_MAX_PAYLOAD_BYTES + MCUGEN_CRC_BYTES];
} mcugen_parser_t;

/* True when `byte` ends a sound frame. Its payload is then at `bytes`, until the next call. */
bool mcugen_frame_parse(mcugen_parser_t *parser, uint8_t byte);

/* A frame goes out as it is built, so it needs no buffer and has no limit. */
typedef struct {
  uint32_t crc;
} mcugen_writer_t;

mcugen_writer_t mcugen_frame_begin(void);
void mcugen_frame_put(mcugen_writer_t *writer, const void *bytes, size_t count);
void mcugen_frame_put_number(mcugen_writer_t *writer, uint64_t value, size_t count); /* little-endian */
void mcugen_frame_end(mcugen_writer_t *writer);

uint32_t mcugen_frame_number(const uint8_t *bytes, size_t count);

#endif
