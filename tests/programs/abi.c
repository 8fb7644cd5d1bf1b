// Passes values of many types to native code and gets them back through callbacks, in registers, on the
// stack and as variadic arguments.
#include <complex.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

typedef struct { char bytes[3]; } Three;
typedef struct { float x, y, z; } Floats;
typedef struct { double real; int whole; } Mixed;
typedef struct { long low, high; } Pair;
typedef struct { char bytes[301]; } Large;
typedef struct { _Alignas(16) long words[4]; } Aligned;
typedef int Lanes __attribute__((vector_size(16)));
typedef short ShortLanes __attribute__((vector_size(8)));
typedef long double Extended;
typedef float complex FloatComplex;
typedef long double complex ExtendedComplex;
typedef _BitInt(37) Odd;
typedef _BitInt(200) Wide;

// Each type, a value of it, and how many of its bytes to show.
#define TYPES(X)                                                                                     \
  X(Three, ((Three){{1, 2, 3}}), 3) X(Floats, ((Floats){1, 2, 3}), 12) X(Mixed, ((Mixed){1.5, -2}), 12) \
  X(Pair, ((Pair){-1, 2}), 16) X(Large, ((Large){{[0] = 1, [300] = 9}}), 301)                        \
  X(Aligned, ((Aligned){{1, 2, 3, 4}}), 32) X(Lanes, ((Lanes){1, 2, 3, -4}), 16)                     \
  X(ShortLanes, ((ShortLanes){1, 2, 3, -4}), 8) X(Extended, 1.0L / 3, 10)                            \
  X(FloatComplex, 1.0f + 2.0f * I, 8) X(ExtendedComplex, 3.0L + 4.0L * I, 10)                        \
  X(__int128_t, -((__int128_t)5 << 90), 16) X(__float128, (__float128)1 / 3, 16)                     \
  X(_Float16, (_Float16)1.5, 2) X(Odd, -5, 4) X(Wide, -((Wide)3 << 150), 25) X(double, 0.1, 8)

// Five integers and seven doubles leave one register of each kind.
#define CROWD int, long, char, short, bool, double, double, double, double, double, double, float
#define CROWD_NAMED int a, long b, char c, short d, bool e, double f, double g, double h, double i, double j, double k, float l
#define CROWD_VALUES 1, 2, -3, -4, true, 6, 7, 8, 9, 10, 11, 12

static void show(const void *value, size_t size) {
  unsigned long sum = 0;
  for (size_t at = 0; at < size; at++) sum = sum * 31 + ((const unsigned char *)value)[at];
  printf(" %lx", sum);
}

#define DEFINE(side, T, size)                                                                  \
  T side##_fixed_##T(T first, CROWD_NAMED, T second, long m, double n, T third) {              \
    show(&first, size), show(&second, size), show(&third, size);                               \
    printf(" %d %ld %d %d %d %g %g %ld %g", a, b, c, d, e, f + g + h + i + j + k, l, m, n);    \
    return second;                                                                             \
  }                                                                                            \
  void side##_variadic_##T(int count, ...) {                                                   \
    va_list list;                                                                              \
    va_start(list, count);                                                                     \
    while (count--) {                                                                          \
      T value = va_arg(list, T);                                                               \
      show(&value, size), printf(" %d", va_arg(list, int));                                    \
    }                                                                                          \
    va_end(list);                                                                              \
  }
#define FIXED(T, name) T name(T, CROWD, T, long, double, T)
#define USE(fixed, variadic, T, value, size)                                                   \
  {                                                                                            \
    T result = fixed(value, CROWD_VALUES, value, 13, 14, value);                               \
    show(&result, size);                                                                       \
    variadic(5, value, 1, value, 2, value, 3, value, 4, value, 5);                             \
    puts(" " #T);                                                                              \
  }

#ifdef NATIVE_HALF

#define NATIVE(T, value, size) \
  DEFINE(native, T, size)      \
  void call_back_##T(FIXED(T, (*fixed)), void (*variadic)(int, ...)) USE(fixed, variadic, T, value, size)
TYPES(NATIVE)

_Thread_local int native_counter = 5;
int read_native_counter(void) { return native_counter; }

#else

#define OWN(T, value, size)                \
  DEFINE(own, T, size)                     \
  FIXED(T, native_fixed_##T);              \
  void native_variadic_##T(int, ...);      \
  void call_back_##T(FIXED(T, (*)), void (*)(int, ...));
TYPES(OWN)

extern _Thread_local int native_counter;
int read_native_counter(void);

int main(void) {
#define BOTH_WAYS(T, value, size)                           \
  USE(native_fixed_##T, native_variadic_##T, T, value, size) \
  call_back_##T(own_fixed_##T, own_variadic_##T);
  TYPES(BOTH_WAYS)
  native_counter += 2;
  printf("%d\n", read_native_counter());
}

#endif
