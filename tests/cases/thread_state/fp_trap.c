// The program traps on every floating-point exception, and raises none.
#define _GNU_SOURCE
#include <fenv.h>
#pragma STDC FENV_ACCESS ON

static double pole(int divides, double x) { return divides ? x / 0.0 : x; }
double (*volatile call)(int, double) = pole;

int main(void) {
  feenableexcept(FE_ALL_EXCEPT);
  for (int i = 0; i < 100000; i++)
    if (call(0, 0) != 0) return 1;
}
