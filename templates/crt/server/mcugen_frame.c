#include "mcugen_frame.h"

#include "mcugen_port.h"

enum { END = 0xc0, ESCAPE = 0xdb, ESCAPED_END = 0xdc, ESCAPED_ESCAPE = 0xdd };

/* zlib's CRC-32, a bit at a time: quicker than any UART, and it needs no table. */
static uint32_t update_crc(uint32_t crc, const uint8_t *bytes, size_t count) {
  crc = ~crc;
  while (count--) {
    crc ^= *bytes++;
    for (int bit = 0; bit < 8; bit++) crc = (crc >> 1) ^ (0xedb88320u & (0u - (crc & 1)));
  }
  return ~crc;
}

uint32_t mcugen_frame_number(const uint8_t *bytes, size_t count) {
  uint32_t value = 0;
  while (count--) value = value << 8 | bytes[count];
  return value;
}

static bool finish_frame(mcugen_parser_t *parser) {
  const size_t received = parser->received;
  const bool damaged = parser->damaged || parser->escaped;
  parser->received = 0;
  parser->escaped = parser->damaged = false;

  if (damaged || received <= MCUGEN_CRC_BYTES) return false;
  parser->payload_bytes = received - MCUGEN_CRC_BYTES;
  const uint32_t sent_crc = mcugen_frame_number(parser->bytes + parser->payload_bytes, MCUGEN_CRC_BYTES);
  return sent_crc == update_crc(0, parser->bytes, parser->payload_bytes);
}

bool mcugen_frame_parse(mcugen_parser_t *parser, uint8_t byte) {
  if (byte == END) return finish_frame(parser);
  if (parser->escaped) {
    parser->escaped = false;
    if (byte != ESCAPED_END && byte != ESCAPED_ESCAPE) parser->damaged = true;
    byte = byte == ESCAPED_END ? END : ESCAPE;
  } else if (byte == ESCAPE) {
    parser->escaped = true;
    return false;
  }
  if (parser->received < sizeof parser->bytes) {
    parser->bytes[parser->received++] = byte;
  } else {
    parser->damaged = true;
  }
  return false;
}

mcugen_writer_t mcugen_frame_begin(void) {
  mcugen_port_write(END); /* parts the frame from any log text before it */
  return (mcugen_writer_t){.crc = 0};
}

void mcugen_frame_put(mcugen_writer_t *writer, const void *bytes, size_t count) {
  const uint8_t *next = bytes;
  writer->crc = update_crc(writer->crc, next, count);
  for (; count--; next++) {
    if (*next == END || *next == ESCAPE) {
      mcugen_port_write(ESCAPE);
      mcugen_port_write(*next == END ? ESCAPED_END : ESCAPED_ESCAPE);
    } else {
      mcugen_port_write(*next);
    }
  }
}

void mcugen_frame_put_number(mcugen_writer_t *writer, uint64_t value, size_t count) {
  for (; count--; value >>= 8) {
    const uint8_t low = (uint8_t)value;
    mcugen_frame_put(writer, &low, 1);
  }
}

void mcugen_frame_end(mcugen_writer_t *writer) {
  mcugen_frame_put_number(writer, writer->crc, MCUGEN_CRC_BYTES);
  mcugen_port_write(END);
}
