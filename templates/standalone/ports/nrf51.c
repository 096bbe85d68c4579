/* The port for QEMU's micro:bit. It uses SysTick, which QEMU has and the real nRF51 lacks. */
#include "mcugen_port.h"
#include "mcugen_startup.h"

#define UART(offset) MCUGEN_REGISTER(0x40002000 + (offset))

enum { START_RX = 0x000, START_TX = 0x008, RX_READY = 0x108, TX_READY = 0x11c, ENABLE = 0x500, RXD = 0x518, TXD = 0x51c };
enum { ENABLED = 4 };

void mcugen_port_init(void) {
  UART(ENABLE) = ENABLED;
  UART(START_RX) = 1;
  UART(START_TX) = 1;
  mcugen_systick_start();
}

uint8_t mcugen_port_read(void) {
  while (!UART(RX_READY)) continue;
  UART(RX_READY) = 0;
  return (uint8_t)UART(RXD);
}

void mcugen_port_write(uint8_t byte) {
  UART(TX_READY) = 0;
  UART(TXD) = byte;
  while (!UART(TX_READY)) continue;
}

uint64_t mcugen_port_ticks(void) { return mcugen_systick_read(); }

uint32_t mcugen_port_tick_hz(void) { return MCUGEN_CLOCK_HZ; }
