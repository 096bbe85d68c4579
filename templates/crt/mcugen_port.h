/* What the RPC server needs from a platform. A port is these five functions. */
#ifndef MCUGEN_PORT_H
#define MCUGEN_PORT_H

#include <stdint.h>

/* Sets up the clock, the serial port and the timer. It may be called more than once. */
void mcugen_port_init(void);

/* Waits for one byte from the serial port. Polling is enough: the host sends only when it is its turn. */
uint8_t mcugen_port_read(void);

/* Sends one byte, unchanged. */
void mcugen_port_write(uint8_t byte);

/* A counter that only rises, and how often it does so in a second. */
uint64_t mcugen_port_ticks(void);
uint32_t mcugen_port_tick_hz(void);

#endif
