// A handler returns to the instruction after a breakpoint.
#include <signal.h>
#include <stdio.h>

static volatile int seen;

static void note(int number) { seen = number; }

int main(void) {
  signal(SIGTRAP, note);
  __builtin_debugtrap();
  printf("went on after signal %d\n", seen);
}
