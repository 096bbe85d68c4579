/* The command line defines VECTORS, CODE and RAM. QEMU loads .data in place. */
ENTRY(start)
SECTIONS {
  .vectors VECTORS : { KEEP(*(.vectors)) }
  .text CODE : { *(.text*) *(.rodata*) }
  .ARM.exidx : { *(.ARM.exidx*) }
  .data RAM : { *(.data*) }
  .bss (NOLOAD) : ALIGN(16) { bss_start = .; *(.bss*) *(COMMON) bss_end = .; }
  stack_top = ALIGN(16) + 0x1000;
}
