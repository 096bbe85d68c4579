/* The port for Arm's MPS2 and MPS3 boards: a CMSDK UART, and SysTick. */
#include "mcugen_port.h"
#include "mcugen_startup.h"

#define UART_DATA MCUGEN_REGISTER(MCUGEN_UART_ADDRESS + 0x00)
#define UART_STATE MCUGEN_REGISTER(MCUGEN_UART_ADDRESS + 0x04)
#define UART_CONTROL MCUGEN_REGISTER(MCUGEN_UART_ADDRESS + 0x08)
#define UART_INTERRUPT_CLEAR MCUGEN_REGISTER(MCUGEN_UART_ADDRESS + 0x0c)
#define UART_BAUD_DIVIDER MCUGEN_REGISTER(MCUGEN_UART_ADDRESS + 0x10)

enum { TX_FULL = 1, RX_FULL = 2, TX_ENABLE = 1, RX_ENABLE = 2, RX_INTERRUPT_ENABLE = 8, RX_INTERRUPT = 2, BAUD = 115200 };

void mcugen_port_init(void) {
  UART_BAUD_DIVIDER = MCUGEN_CLOCK_HZ / BAUD;
  UART_CONTROL = TX_ENABLE | RX_ENABLE | RX_INTERRUPT_ENABLE;
  mcugen_systick_start();
}

/* Polling would do, but it starves QEMU's serial port on a busy computer. */
uint8_t mcugen_port_read(void) {
  while (!(UART_STATE & RX_FULL)) mcugen_sleep_until(MCUGEN_UART_RX_IRQ);
  UART_INTERRUPT_CLEAR = RX_INTERRUPT;
  return (uint8_t)UART_DATA;
}

void mcugen_port_write(uint8_t byte) {
  while (UART_STATE & TX_FULL) continue;
  UART_DATA = byte;
}

uint64_t mcugen_port_ticks(void) { return mcugen_systick_read(); }

uint32_t mcugen_port_tick_hz(void) { return MCUGEN_CLOCK_HZ; }
