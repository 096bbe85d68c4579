/* The part of start-up and of fault handling that is the same on every CPU. */
#include <string.h>

#include "mcugen_port.h"
#include "mcugen_startup.h"

typedef void (*constructor_t)(void);

/* From link.ld. */
extern uint8_t mcugen_data_image[], mcugen_data_start[], mcugen_data_end[], mcugen_bss_start[], mcugen_bss_end[];
extern const constructor_t mcugen_constructors_start[], mcugen_constructors_end[];

int main(void);
void mcugen_server_fault(void) __attribute__((weak)); /* absent from applications */

void mcugen_start(void) {
  memcpy(mcugen_data_start, mcugen_data_image, (uintptr_t)mcugen_data_end - (uintptr_t)mcugen_data_start);
  memset(mcugen_bss_start, 0, (uintptr_t)mcugen_bss_end - (uintptr_t)mcugen_bss_start);
  mcugen_port_init();
  for (const constructor_t *next = mcugen_constructors_start; next != mcugen_constructors_end; next++) (*next)();
  main();
  for (;;) __asm__ volatile("wfi");
}

void mcugen_fault_print(const char *label, uint32_t value) {
  while (*label) mcugen_port_write((uint8_t)*label++);
  for (int shift = 28; shift >= 0; shift -= 4) mcugen_port_write((uint8_t)"0123456789abcdef"[value >> shift & 15]);
}

void mcugen_fault_stop(void) {
  mcugen_port_write('\r');
  mcugen_port_write('\n');
  if (mcugen_server_fault) mcugen_server_fault();
  for (;;) __asm__ volatile("wfi");
}
