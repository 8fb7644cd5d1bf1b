// What a C program gets from its linker and its C library: constructors, aliases, weak symbols, exit
// handlers, threads, atomics, jumps and stack allocation.
#include <alloca.h>
#ifdef __x86_64__
#include <emmintrin.h>
#endif
#include <fenv.h>
#include <math.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

__attribute__((constructor(200))) static void second(void) { puts("constructor 200"); }
__attribute__((constructor)) static void third(void) { puts("constructor"); }
__attribute__((constructor(101))) static void first(void) { puts("constructor 101"); }
__attribute__((destructor(101))) static void last(void) { puts("destructor 101"); }
__attribute__((destructor)) static void earlier(void) { puts("destructor"); }
static void at_exit(void) { puts("atexit"); }
static void in_child(void) { puts("atfork"); }

int twice(int x) { return 2 * x; }
int doubled(int) __attribute__((alias("twice")));
static void *resolve(void) { return twice; }
int chosen(int) __attribute__((ifunc("resolve")));
extern int absent(void) __attribute__((weak));

static _Thread_local long own = 7;
static _Thread_local _Alignas(64) char buffer[100];
static atomic_long shared;
static _Atomic double real;
static _Atomic struct Triple { long a, b, c; } triple;
static pthread_key_t key;

static void at_thread_exit(void *unused) { shared += own; }

static void *work(void *argument) {
  pthread_setspecific(key, argument);
  for (int round = 0; round < 20000; round++) own++, shared++, real += 0.5;
  return (void *)((uintptr_t)buffer % 64 + own);
}

static jmp_buf escape;

static long descend(int depth) {
  long values[depth + 1];
  char *more = alloca(depth + 1);
  memset(more, depth, depth + 1);
  for (int at = 0; at <= depth; at++) values[at] = at * more[at];
  if (depth == 40) longjmp(escape, values[depth]);
  return descend(depth + 1) + values[depth];
}

static ucontext_t contexts[3];

// Two of these take turns, so their arrays are not freed in the order of a stack.
static void coroutine(int self) {
  for (int size = 1; size < 4; size++) {
    int values[size * self];
    for (int at = 0; at < size * self; at++) values[at] = self * size;
    swapcontext(&contexts[self], &contexts[3 - self]);
    printf("%d ", values[size * self - 1]);
  }
}

static void take_turns(void) {
  for (int self = 1; self < 3; self++) {
    getcontext(&contexts[self]);
    contexts[self].uc_stack = (stack_t){.ss_sp = malloc(1 << 18), .ss_size = 1 << 18};
    contexts[self].uc_link = &contexts[0];
    makecontext(&contexts[self], (void (*)(void))coroutine, 1, self);
  }
  swapcontext(&contexts[0], &contexts[1]);
}

static bool is_odd(unsigned n);
static bool is_even(unsigned n) {
  if (n == 0) return true;
  [[clang::musttail]] return is_odd(n - 1);
}
static bool is_odd(unsigned n) {
  if (n == 0) return false;
  [[clang::musttail]] return is_even(n - 1);
}

static int interpret(const char *code) {
  static const void *const steps[] = {&&add, &&shift, &&stop};
  int value = 1;
  goto *steps[*code++ - '0'];
add:
  value += 3;
  goto *steps[*code++ - '0'];
shift:
  value <<= 1;
  goto *steps[*code++ - '0'];
stop:
  return value;
}

static double third_rounded(int mode) {
#pragma STDC FENV_ACCESS ON
  volatile double one = 1;
  fesetround(mode);
  double result = one / 3 + (one < 2) * rint(one / 2) + __builtin_flt_rounds();
  fesetround(FE_TONEAREST);
  return result;
}

static void use_sse(void) {
  volatile char seed = 3;
#ifdef __x86_64__
  __m128i bytes = _mm_add_epi8(_mm_set1_epi8(seed), _mm_setr_epi32(1, -2, 300, -40000));
  __m128i mixed = _mm_madd_epi16(_mm_packs_epi16(bytes, _mm_srai_epi16(bytes, seed)), _mm_slli_epi32(bytes, 5));
  _mm_pause();
  printf("%x %x\n", _mm_movemask_epi8(mixed), _mm_cvtsi128_si32(_mm_sad_epu8(mixed, bytes)));
#endif
}

int main(void) {
  atexit(at_exit);
  printf("%d %d %d %d\n", doubled(4), doubled == twice, chosen(5), absent ? absent() : -1);

  pthread_t threads[3];
  pthread_key_create(&key, at_thread_exit);
  for (int at = 0; at < 3; at++) pthread_create(&threads[at], NULL, work, &key);
  for (int at = 0; at < 3; at++) {
    void *result;
    pthread_join(threads[at], &result);
    printf("%ld\n", (long)result);
  }
  triple = (struct Triple){1, 2, 3};
  struct Triple copy = triple;
  printf("%ld %ld %g %ld\n", own, shared, real, copy.c);

  volatile long total = 0;
  for (volatile int round = 0; round < 3000; round++) {
    int code = setjmp(escape);
    total += code ? code : descend(0);
  }
  printf("%ld %d %d\n", total, is_even(3000001), interpret("0101102"));
  printf("%a %a\n", third_rounded(FE_UPWARD), third_rounded(FE_DOWNWARD));
  use_sse();
  take_turns();

  pthread_atfork(NULL, NULL, in_child);
  fflush(stdout);
  if (fork() == 0) exit(interpret("02"));
  int status;
  wait(&status);
  printf("child %d\n", WEXITSTATUS(status));
}
