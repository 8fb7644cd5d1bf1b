// A timer's handler uses a variable-length array while the program does too.
#include <signal.h>
#include <stdio.h>
#include <sys/time.h>

static volatile int length = 600, ticks;
static long overwritten;

__attribute__((noinline)) static void fill(volatile char *bytes, char mark) { bytes[0] = bytes[599] = mark; }

static void on_tick(int number) {
  char bytes[length];
  fill(bytes, 'h');
  ticks++;
}

__attribute__((noinline)) static void inner(void) {
  char bytes[length];
  fill(bytes, 'i');
}

__attribute__((noinline)) static void outer(void) {
  char bytes[length];
  fill(bytes, 'o');
  inner();
  overwritten += ((volatile char *)bytes)[0] != 'o';
}

int main(void) {
  outer();
  signal(SIGALRM, on_tick);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 50}, {0, 50}}, 0);
  while (ticks < 3000) outer();
  printf("overwritten %ld times\n", overwritten);
}
