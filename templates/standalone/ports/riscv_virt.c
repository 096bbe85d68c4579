/* The port for QEMU's RISC-V virt machine: a 16550 UART, and the machine timer. */
#include "mcugen_port.h"
#include "mcugen_startup.h"

#define UART(offset) (*(volatile uint8_t *)(0x10000000 + (offset)))
#define TIME_LOW MCUGEN_REGISTER(0x0200bff8)
#define TIME_HIGH MCUGEN_REGISTER(0x0200bffc)

enum { DATA = 0, LINE_STATUS = 5, RX_READY = 0x01, TX_EMPTY = 0x20 };

void mcugen_port_init(void) {}

uint8_t mcugen_port_read(void) {
  while (!(UART(LINE_STATUS) & RX_READY)) continue;
  return UART(DATA);
}

void mcugen_port_write(uint8_t byte) {
  while (!(UART(LINE_STATUS) & TX_EMPTY)) continue;
  UART(DATA) = byte;
}

uint64_t mcugen_port_ticks(void) {
  uint32_t high, low;
  do {
    high = TIME_HIGH;
    low = TIME_LOW;
  } while (high != TIME_HIGH);
  return (uint64_t)high << 32 | low;
}

uint32_t mcugen_port_tick_hz(void) { return MCUGEN_CLOCK_HZ; }
