// flags: -march=native
// The lanes beyond a loop's end divide nothing by zero, and take no root of a negative number.
#define _GNU_SOURCE
#include <fenv.h>
#include <math.h>
#include <stdio.h>

__attribute__((noinline)) static void invert(int count, const float *from, float *to) {
    for (int i = 0; i < count; i++) to[i] = 1 / from[i] + sqrtf(from[i] - 1);
}

int main(void) {
    static float from[999], to[999];
    volatile int count = 999;
    for (int i = 0; i < count; i++) from[i] = 2 + i % 3;
    feenableexcept(FE_DIVBYZERO | FE_INVALID);
    for (int round = 0; round < 2000; round++) invert(count - round % 16, from, to);
    printf("%g %g\n", to[0], to[998]);
}
