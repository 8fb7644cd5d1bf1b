// A conservative collector finds a variable-length array by scanning the stack.
#include <stdio.h>

volatile int length = 1000;

int main(void) {
  char fixed, bytes[length];
  char *volatile start = bytes;
  long distance = &fixed - start;
  puts(distance > -100000 && distance < 100000 ? "on the stack" : "elsewhere");
}
