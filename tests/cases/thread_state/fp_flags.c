// Integer work raises no floating-point flag, clears none, and leaves the rounding mode and errno alone.
#include <errno.h>
#include <fenv.h>
#include <stdio.h>
#pragma STDC FENV_ACCESS ON

static _Thread_local int steps;

static int next(int x) { return steps++, x % 3 ? x + 1 : x + 2; }
int (*volatile call)(int) = next;

int main(void) {
  feclearexcept(FE_ALL_EXCEPT);
  feraiseexcept(FE_DIVBYZERO | FE_OVERFLOW);
  int before = fetestexcept(FE_ALL_EXCEPT);
  fesetround(FE_UPWARD);
  errno = EDOM;
  for (int i = 0; i < 5000000; i = call(i)) {}
  return errno != EDOM || fetestexcept(FE_ALL_EXCEPT) != before || fegetround() != FE_UPWARD;
}
