/* Raises the CPU's clock where Zephyr leaves it low and the devicetree cannot raise it. */
#include <zephyr/init.h>
#include <zephyr/kernel.h>

#ifdef CONFIG_SOC_NRF5340_CPUAPP
#include <hal/nrf_clock.h>
#include <nrfx_clock.h>

/* The application core starts at 64 MHz. Through nrfx, which works around the errata of this change. */
static int run_at_128_mhz(void) {
  (void)nrfx_clock_divider_set(NRF_CLOCK_DOMAIN_HFCLK, NRF_CLOCK_HFCLK_DIV_1);
  SystemCoreClockUpdate();
  return 0;
}

SYS_INIT(run_at_128_mhz, POST_KERNEL, CONFIG_KERNEL_INIT_PRIORITY_DEFAULT);
#endif
