// The choice among clones, and __builtin_cpu_supports, read variables of the compiler's support library.
// only: x86_64
#include <stdio.h>

__attribute__((target_clones("default", "avx2", "arch=x86-64-v3"))) int square(int x) { return x * x; }

#define SHOW(feature) printf("%s %d\n", feature, !!__builtin_cpu_supports(feature))

int main(void) {
  SHOW("sse2"), SHOW("avx2"), SHOW("gfni"), SHOW("vpclmulqdq"), SHOW("avx512vnni"), SHOW("adx"), SHOW("f16c");
  SHOW("lzcnt"), SHOW("movbe"), SHOW("rdrnd"), SHOW("sha"), SHOW("vaes"), SHOW("xsavec"), SHOW("avxvnni");
  SHOW("x86-64"), SHOW("x86-64-v2"), SHOW("x86-64-v3"), SHOW("x86-64-v4");
  return square(7) != 49;
}
