/* Runs the library "net" on each sample of input.bin, under frequent interrupts, and watches what it must not touch. */
#include <string.h>

#include "ports.h"

#define REGISTER(address) (*(volatile uint32_t *)(address))
enum { OPEN = 1, PRINT = 4, WRITE = 5, READ = 6, EXIT = 0x20 };
enum { GUARD = 4096, STACK = 32768, FILLER = 0x5a };
/* An interrupt stacks up to 26 words and aligns the stack. */
enum { INTERRUPT_BYTES = 112 };

/* The arena ends on a boundary that the MPU can guard. */
static struct {
  uint8_t below[GUARD + NET_ARENA_BYTES % 32], arena[NET_ARENA_BYTES], above[GUARD];
} __attribute__((aligned(32))) memory;
static uint8_t model_stack[STACK] __attribute__((aligned(8)));
extern uint8_t bss_start[], bss_end[], stack_top[];

static int host(int operation, const void *argument) {
  register int r0 __asm__("r0") = operation;
  register const void *r1 __asm__("r1") = argument;
  __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
  return r0;
}

#define HOST(operation, ...) host(operation, (uintptr_t[]){__VA_ARGS__})

static void require(int condition, const char *complaint) {
  if (condition) return;
  host(PRINT, complaint);
  HOST(EXIT, 0x20026, 1);
}

static void fault(void) { require(0, "the processor took a fault\n"); }
static void tick(void) {}

typedef struct {
  uint32_t core[8];   /* r4 to r11 */
  uint32_t floats[16]; /* s16 to s31 */
} saved_registers;

/* Calls net_run on `stack` with the callee-saved registers loaded from `saved`, and stores them back there. */
__attribute__((naked)) static void run_with(void *arena, saved_registers *saved, void *stack) {
  __asm__(
      ".syntax unified\n"
      "push {r4-r7, lr}\n mov r4, r8\n mov r5, r9\n mov r6, r10\n mov r7, r11\n push {r4-r7}\n"
      "mov r3, sp\n mov sp, r2\n push {r1, r3}\n"
      "ldm r1!, {r4-r7}\n mov r8, r4\n mov r9, r5\n mov r10, r6\n mov r11, r7\n ldm r1!, {r4-r7}\n"
#ifdef __ARM_FP
      "vldm r1, {s16-s31}\n"
#endif
      "bl net_run\n"
      "pop {r1, r3}\n mov sp, r3\n"
      "adds r1, #16\n stm r1!, {r4-r7}\n"
#ifdef __ARM_FP
      "vstm r1, {s16-s31}\n"
#endif
      "subs r1, #32\n mov r4, r8\n mov r5, r9\n mov r6, r10\n mov r7, r11\n stm r1!, {r4-r7}\n"
      "pop {r4-r7}\n mov r8, r4\n mov r9, r5\n mov r10, r6\n mov r11, r7\n pop {r4-r7, pc}\n");
}

static int untouched(const uint8_t *bytes, int count) {
  while (count > 0 && bytes[count - 1] == FILLER) count--;
  return count <= 0;
}

/* Makes even reads beside the arena fault, as vectors are apt to reach there. Regions that overlap allow no access. */
static void forbid_guards(int is_on) {
#ifdef __ARM_FEATURE_MVE
  for (int region = 0; region < 4; ++region) {
    uint32_t start = (uint32_t)(region < 2 ? memory.below : memory.above);
    REGISTER(0xe000ed98) = region;
    REGISTER(0xe000ed9c) = start;
    REGISTER(0xe000eda0) = (start + GUARD - 32) | 1;
  }
  REGISTER(0xe000ed94) = is_on ? 5 : 0;
  __asm__ volatile("dsb\n isb" ::: "memory");
#endif
}

static void run_watched(int with_interrupts) {
  saved_registers before, after;
  for (unsigned i = 0; i < sizeof before; ++i) ((uint8_t *)&before)[i] = (uint8_t)(37 * i + 1);
  after = before;
  memset(model_stack, FILLER, STACK);
  REGISTER(0xe000e014) = 11; /* SysTick's period */
  REGISTER(0xe000e010) = with_interrupts ? 7 : 0;
  forbid_guards(1);
  run_with(memory.arena, &after, model_stack + STACK);
  forbid_guards(0);
  REGISTER(0xe000e010) = 0;
  require(!memcmp(&before, &after, sizeof before), "a callee-saved register changed\n");
  int allowed = 8 + NET_STACK_BYTES + (with_interrupts ? INTERRUPT_BYTES : 0);
  require(untouched(model_stack, STACK - allowed), "the stack went deeper than NET_STACK_BYTES\n");
  require(untouched(memory.below, sizeof memory.below) && untouched(memory.above, GUARD), "a write went outside the arena\n");
}

__attribute__((noinline)) static void serve(void) {
  int in = HOST(OPEN, (uintptr_t) "input.bin", 1, 9), out = HOST(OPEN, (uintptr_t) "output.bin", 5, 10);
  memset(&memory, FILLER, sizeof memory);
  net_reset(memory.arena);
  for (int sample = 0; sample < SAMPLES; ++sample) {
    if (!NET_STATEFUL) memset(memory.arena, FILLER + sample, NET_ARENA_BYTES);
#define TAKE(port, bytes) require(!HOST(READ, in, (uintptr_t)port(memory.arena), bytes), "input.bin is short\n");
#define GIVE(port, bytes) HOST(WRITE, out, (uintptr_t)port(memory.arena), bytes);
    INPUTS(TAKE)
    run_watched(sample == 1);
    OUTPUTS(GIVE)
  }
  HOST(EXIT, 0x20026, 0);
}

void start(void) {
#ifdef __ARM_FP
  REGISTER(0xe000ed88) |= 0xfu << 20; /* CPACR: FPU and Helium on */
  __asm__ volatile("dsb\n isb");
#endif
#ifdef __ARM_ARCH_6M__
  REGISTER(0xe000ed14) |= 8; /* CCR.UNALIGN_TRP */
#endif
  memset(bss_start, 0, bss_end - bss_start);
  serve();
}

__attribute__((section(".vectors"), used)) static const void *const vectors[16] = {
    stack_top, start, fault, fault, fault, fault, fault, fault, [15] = tick};
