/* The RPC server's port for Zephyr: the console's UART, and the timing API. */
#include <zephyr/drivers/uart.h>
#include <zephyr/fatal.h>
#include <zephyr/kernel.h>
#include <zephyr/logging/log_ctrl.h>
#include <zephyr/timing/timing.h>

#include "mcugen_port.h"
#include "mcugen_server.h"

static const struct device *const uart = DEVICE_DT_GET(DT_CHOSEN(zephyr_console));

uint64_t mcugen_port_ticks(void) {
  static uint64_t total;
  const unsigned key = irq_lock();
  total += (uint32_t)((uint32_t)timing_counter_get() - (uint32_t)total);
  const uint64_t now = total;
  irq_unlock(key);
  return now;
}

uint32_t mcugen_port_tick_hz(void) { return (uint32_t)timing_freq_get(); }

/* The counter has 32 bits, which last 7 s at 600 MHz, so it is read more often than that. */
static void keep_count(struct k_timer *timer) {
  ARG_UNUSED(timer);
  (void)mcugen_port_ticks();
}
static K_TIMER_DEFINE(count_keeper, keep_count, NULL);

void mcugen_port_init(void) {
  timing_init();
  timing_start();
  k_timer_start(&count_keeper, K_SECONDS(2), K_SECONDS(2));
}

uint8_t mcugen_port_read(void) {
  unsigned char byte;
  while (uart_poll_in(uart, &byte) != 0) (void)uart_err_check(uart); /* clears an overrun, which can stall input */
  return byte;
}

void mcugen_port_write(uint8_t byte) { uart_poll_out(uart, byte); }

/* By now Zephyr has logged its dump. */
void k_sys_fatal_error_handler(unsigned int reason, const struct arch_esf *registers) {
  ARG_UNUSED(reason);
  ARG_UNUSED(registers);
  LOG_PANIC();
  mcugen_server_fault();
}
