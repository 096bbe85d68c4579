/* Reset and faults for RV32 in machine mode. */
#include "mcugen_startup.h"

void mcugen_report_fault(uint32_t cause, uint32_t pc, uint32_t value) {
  mcugen_fault_print("\r\nfault: mcause=0x", cause);
  mcugen_fault_print(" pc=0x", pc);
  mcugen_fault_print(" mtval=0x", value);
  mcugen_fault_stop();
}

__asm__(
    ".pushsection .start, \"ax\"\n"
    ".global mcugen_reset_handler\n"
    "mcugen_reset_handler:\n"
    "  la sp, mcugen_stack_top\n"
    "  la tp, mcugen_thread_data\n" /* picolibc keeps errno there */
    "  la t0, on_trap\n"
    "  csrw mtvec, t0\n"
    "  tail mcugen_start\n"
    ".balign 4\n"
    "on_trap:\n"
    "  la sp, mcugen_stack_top\n"
    "  csrr a0, mcause\n"
    "  csrr a1, mepc\n"
    "  csrr a2, mtval\n"
    "  tail mcugen_report_fault\n"
    ".popsection");
