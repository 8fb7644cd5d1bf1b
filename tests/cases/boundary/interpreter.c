// The handlers of a tail-calling interpreter, with more arguments than System V has registers for.
#include <stdio.h>
#define NONE __attribute__((preserve_none))
#define STATE const char *code, long left, long a, long b, long c, long d, long e, double f
#define NEXT __attribute__((musttail)) return handlers[(int)*code](code + 1, left, a, b, c, d, e, f)

typedef NONE long (*Handler)(STATE);
extern Handler handlers[];
static const char program[] = {1, 2, 1, 0};
NONE long again(STATE) { if (!left--) return a + b + c + d + e + f; code = program; NEXT; }
NONE long add(STATE) { a += b, c += d, f += 0.5; NEXT; }
NONE long mix(STATE) { b ^= e++, d += a & 3; NEXT; }
Handler handlers[] = {again, add, mix};

int main(void) { printf("%ld\n", again(program, 3000000, 1, 2, 3, 4, 5, 6)); }
