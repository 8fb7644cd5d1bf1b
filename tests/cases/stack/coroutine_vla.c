// Two coroutines, whose stacks are arrays in main's frame, each keep a variable-length array.
#include <stdio.h>
#include <ucontext.h>

static ucontext_t home, coroutines[2];
static volatile int length = 1000;

static void body(int id) {
  char text[length];
  snprintf(text, length, "coroutine %d", id);
  swapcontext(&coroutines[id], &home);
  puts(text);
}

int main(void) {
  char stacks[2][65536];
  for (int i = 0; i < 2; i++) {
    getcontext(&coroutines[i]);
    coroutines[i].uc_stack = (stack_t){.ss_sp = stacks[i], .ss_size = sizeof stacks[i]};
    coroutines[i].uc_link = &home;
    makecontext(&coroutines[i], (void (*)(void))body, 1, i);
  }
  for (int i = 0; i < 4; i++) swapcontext(&home, &coroutines[i % 2]);
}
