/* What the start-up code offers to ports and applications. */
#ifndef MCUGEN_STARTUP_H
#define MCUGEN_STARTUP_H

#include <stdint.h>

#define MCUGEN_REGISTER(address) (*(volatile uint32_t *)(address))

/* Sets up memory and the port, then calls main(). */
void mcugen_start(void);

/* Print a fault's dump without libc, whose state may be what broke, and stop. */
void mcugen_fault_print(const char *label, uint32_t value);
void mcugen_fault_stop(void);

/* Cortex-M only: the CPU's cycles, counted by SysTick. */
void mcugen_systick_start(void);
uint64_t mcugen_systick_read(void);

/* Cortex-M only: sleeps until this interrupt or another is pending. No handler is called for this one. */
void mcugen_sleep_until(unsigned irq);

#endif
