// Each operation, in each format and rounding mode, gives the result and raises the exceptions that it does natively.
// flags: -fno-math-errno
#include <fenv.h>
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#pragma STDC FENV_ACCESS ON

#define COUNT(array) (int)(sizeof array / sizeof *array)

typedef double pair __attribute__((vector_size(16)));
typedef float triple __attribute__((ext_vector_type(3)));
typedef unsigned long unsigned_pair __attribute__((vector_size(16)));

static const int modes[] = {FE_TONEAREST, FE_DOWNWARD, FE_UPWARD, FE_TOWARDZERO};
static const double numbers[] = {0, -0.0, 1, -1, 2.5, -2.5, 0.1, 7e4, 3e9, 1e19, 1e30, 1e-7, 1e-310, DBL_MAX, INFINITY, NAN};
static const long integers[] = {0, 1, -1, 2049, 70000, 16777217, -16777217, 0x7fffffffffffffff};

static unsigned long digest;

static void note(const void *bytes, int size) {
    for (int at = 0; at < size; at++) digest = digest * 31 + ((const unsigned char *)bytes)[at];
}

// The payload of a NaN, and an integer that is out of range, may be anything.
#define CHECK(name, Operand, inputs, Result, expression)                                \
    __attribute__((noinline)) static void name(void) {                                  \
        digest = 0;                                                                     \
        for (int mode = 0; mode < COUNT(modes); mode++)                                 \
            for (int pick = 0; pick < COUNT(inputs) * COUNT(inputs); pick++) {          \
                volatile Operand left = inputs[pick / COUNT(inputs)];                   \
                volatile Operand right = inputs[pick % COUNT(inputs)];                  \
                Operand a = left, b = right;                                            \
                fesetround(modes[mode]);                                                \
                feclearexcept(FE_ALL_EXCEPT);                                           \
                Result result = (expression);                                           \
                int raised = fetestexcept(FE_ALL_EXCEPT);                               \
                fesetround(FE_TONEAREST);                                               \
                note(&raised, sizeof raised);                                           \
                if (!(raised & FE_INVALID) && result == result)                         \
                    note(&result, sizeof result > 10 ? 10 : sizeof result);             \
            }                                                                           \
        printf(#name " %lx\n", digest);                                                 \
    }

#define ARITHMETIC(X, T, n)                                            \
    X(add_##n, T, numbers, T, a + b)                                   \
    X(divide_##n, T, numbers, T, a / b)                                \
    X(unused_##n, T, numbers, int, ((void)(a * b), 0))                 \
    X(less_##n, T, numbers, int, a < b)                                \
    X(equal_##n, T, numbers, int, a == b)                              \
    X(unused_less_##n, T, numbers, int, ((void)(a >= b), 0))           \
    X(to_short_##n, T, numbers, short, a)                              \
    X(to_int_##n, T, numbers, int, a)                                  \
    X(to_unsigned_##n, T, numbers, unsigned, a)                        \
    X(to_long_##n, T, numbers, long, a)                                \
    X(to_unsigned_long_##n, T, numbers, unsigned long, a)              \
    X(to_float_##n, T, numbers, float, a)                              \
    X(to_half_##n, T, numbers, _Float16, a)                            \
    X(from_long_##n, long, integers, T, a)                             \
    X(from_unsigned_##n, unsigned, integers, T, a)                     \
    X(from_unsigned_long_##n, unsigned long, integers, T, a)

#define FUNCTIONS(X, T, n, f)                                          \
    X(quiet_less_##n, T, numbers, T, isless(a, b) ? a : b)             \
    X(floor_##n, T, numbers, T, __builtin_floor##f(a))                 \
    X(rint_##n, T, numbers, T, __builtin_rint##f(a))                   \
    X(nearbyint_##n, T, numbers, T, __builtin_nearbyint##f(a))         \
    X(sqrt_##n, T, numbers, T, __builtin_sqrt##f(a))                   \
    X(fmin_##n, T, numbers, int, __builtin_fmin##f(a, b) == a)         \
    X(lrint_##n, T, numbers, long, __builtin_lrint##f(a))

#define ALL(X)                                                                           \
    ARITHMETIC(X, float, f) FUNCTIONS(X, float, f, f)                                    \
    ARITHMETIC(X, double, d) FUNCTIONS(X, double, d, )                                   \
    ARITHMETIC(X, long double, l) FUNCTIONS(X, long double, l, l)                        \
    ARITHMETIC(X, __float128, q)                                                         \
    X(add_h, _Float16, numbers, _Float16, a + b)                                         \
    X(less_h, _Float16, numbers, int, a < b)                                             \
    X(to_int_h, _Float16, numbers, int, a)                                               \
    X(from_long_h, long, integers, _Float16, a)                                          \
    X(three_lanes, float, numbers, float, ((triple){a, a, a} / (triple){b, b, b}).x)     \
    X(two_lanes, unsigned long, integers, double, ({                                     \
          volatile pair both = __builtin_convertvector((unsigned_pair){a, b}, pair);     \
          both[0];                                                                       \
      }))

ALL(CHECK)

int main(void) {
#define RUN(name, ...) name();
    ALL(RUN)
}
