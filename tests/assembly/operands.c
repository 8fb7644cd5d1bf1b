// Calls each case of intrinsics.py on the same random operands, and prints a hash of all that it writes.
#include <stdint.h>
#include <stdio.h>
#include <string.h>

extern void (*const cases[])(void *in, void *memory, void *out);

static uint64_t state;

static uint64_t next(void) {
    state ^= state << 13;
    state ^= state >> 7;
    return state ^= state << 17;
}

// Random bits are seldom equal, small, or numbers that convert, so each round has its own kind of word.
static uint64_t word(int round) {
    union { uint64_t bits; double one; float two[2]; } made = {next()};
    switch (round % 6) {
    case 0: made.one = (int16_t)next() / 8.0; break;
    case 1: made.two[0] = (int16_t)next() / 8.0f, made.two[1] = (int8_t)next() / 4.0f; break;
    case 2: made.bits &= next() % 2 ? 0x0303030303030303 : 15; break;
    case 3: made.bits = -(next() % 4 == 0); break;
    }
    return made.bits;
}

enum { ROUNDS = 48, IN = 64, MEMORY = 64, OUT = 8 };

int main(void) {
    static _Alignas(64) uint64_t operands[ROUNDS][IN + MEMORY], memory[2048], out[OUT];
    state = 1;
    for (int round = 0; round < ROUNDS; round++)
        for (int at = 0; at < IN + MEMORY; at++) operands[round][at] = word(round);
    for (int number = 0; cases[number]; number++) {
        uint64_t hash = 0;
        for (int round = 0; round < ROUNDS; round++) {
            memcpy(memory, operands[round] + IN, 8 * MEMORY);
            memset(out, 0, sizeof out);
            cases[number](operands[round], memory, out);
            for (int at = 0; at < MEMORY + OUT; at++) {
                hash = (hash ^ (at < OUT ? out[at] : memory[at - OUT])) * 0x9e3779b97f4a7c15;
                hash ^= hash >> 32;
            }
        }
        printf("%016lx\n", hash);
    }
}
