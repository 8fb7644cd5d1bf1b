// flags: -march=native
// Packing and unpacking lanes in memory, for each width of lane and of vector, with AVX-512 or without.
#include <stdio.h>

static unsigned long state = 1;
static unsigned long next(void) { return (state = state * 6364136223846793005ul + 1442695040888963407ul) >> 20; }

#define CHECK(Lane, LANES)                                                                  \
    for (int round = 0; round < 20; round++) {                                              \
        typedef Lane Vector __attribute__((ext_vector_type(LANES)));                        \
        typedef _Bool Mask __attribute__((ext_vector_type(LANES)));                         \
        Lane memory[LANES + 1] = {0};                                                       \
        Vector lanes, coins;                                                                \
        for (int at = 0; at < LANES; at++) lanes[at] = next() % 100, coins[at] = next() % 2; \
        Mask mask = __builtin_convertvector(coins, Mask);                                   \
        __builtin_masked_compress_store(mask, lanes, memory + 1);                           \
        lanes = __builtin_masked_expand_load(mask, memory, lanes + 1);                      \
        for (int at = 0; at < LANES; at++) sum = sum * 31 + (long)lanes[at] + (long)memory[at + 1]; \
    }

int main(void) {
    unsigned long sum = 0;
    CHECK(char, 16) CHECK(char, 64) CHECK(short, 16) CHECK(int, 8) CHECK(int, 16) CHECK(int, 32)
    CHECK(long, 8) CHECK(float, 16) CHECK(double, 8)
    printf("%lx\n", sum);
}
