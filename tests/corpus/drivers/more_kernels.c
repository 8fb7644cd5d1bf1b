// Further shapes of loop, as audio, graphics and numerical code has them.
#include "kernel_main.h"
#include <math.h>

// Keeps one round's result from being reused for the next.
#define ROUNDS(data) for (long round = 0; round < rounds; (data)[round % 64] ^= 1, round++)

static int32_t correlate(long length, const int16_t *a, const int16_t *b) {
    uint32_t sum = 0;
    for (long i = 0; i < length; i++) sum += a[i] * b[i];
    return sum;
}

static uint64_t sum_bytes(long length, const uint8_t *bytes) {
    uint64_t sum = 0;
    for (long i = 0; i < length; i++) sum += bytes[i];
    return sum;
}

static uint64_t widening(long rounds) {
    long length = unknown(20011);
    int16_t *a = FILLED(int16_t, length, next_random() % 4096 - 2048), *b = FILLED(int16_t, length, next_random() % 4096);
    uint64_t total = 0;
    ROUNDS(a) total += correlate(length, a, b) + sum_bytes(2 * length, (const uint8_t *)a);
    return total;
}

static unsigned difference(const uint8_t *a, const uint8_t *b, int length) {
    unsigned sum = 0;
    for (int i = 0; i < length; i++) sum += abs(a[i] - b[i]);
    return sum;
}

static uint64_t distance(long rounds) {
    int length = unknown(30011);
    uint8_t *a = FILLED(uint8_t, length, next_random()), *b = FILLED(uint8_t, length, next_random());
    uint64_t total = 0;
    ROUNDS(a) total += difference(a, b, length);
    return total;
}

static long lowest(long length, const int32_t *values) {
    long at = 0;
    int32_t best = values[0];
    for (long i = 1; i < length; i++)
        if (values[i] < best) best = values[i], at = i;
    return at;
}

static int highest(int length, const float *values) {
    int at = 0;
    float best = -INFINITY;
    for (int i = 0; i < length; i++)
        if (values[i] > best) best = values[i], at = i;
    return at;
}

static uint64_t extremes(long rounds) {
    long length = unknown(16001);
    int32_t *whole = FILLED(int32_t, length, next_random());
    float *real = FILLED(float, length, next_random() / 7.0f);
    uint64_t total = 0;
    ROUNDS(whole) total += lowest(length, whole) + highest(length - round % 9, real);
    return total;
}

static void to_grey(long pixels, const uint8_t *rgb, uint8_t *grey) {
    for (long i = 0; i < pixels; i++) grey[i] = (77 * rgb[3 * i] + 150 * rgb[3 * i + 1] + 29 * rgb[3 * i + 2]) >> 8;
}

static uint64_t grey(long rounds) {
    long pixels = unknown(20011);
    uint8_t *rgb = FILLED(uint8_t, 3 * pixels, next_random()), *out = FILLED(uint8_t, pixels, 0);
    uint64_t total = 0;
    ROUNDS(rgb) to_grey(pixels, rgb, out), total += out[round % 22];
    return total + checksum(out, pixels);
}

typedef struct { float re, im; } pair;

static void rotate(int length, const pair *by, pair *values) {
    for (int i = 0; i < length; i++) {
        pair value = values[i];
        values[i].re = value.re * by[i].re - value.im * by[i].im;
        values[i].im = value.re * by[i].im + value.im * by[i].re;
    }
}

static uint64_t phasor(long rounds) {
    int length = unknown(8009);
    pair *by = FILLED(pair, length, ((pair){cosf(i), sinf(i)})), *values = FILLED(pair, length, ((pair){1, i % 5}));
    for (long round = 0; round < rounds; round++) rotate(length, by, values);
    return checksum(values, length * sizeof *values);
}

static void quantize(long length, const float *samples, float gain, int16_t *out) {
    for (long i = 0; i < length; i++) {
        int value = samples[i] * gain;
        out[i] = value > 32767 ? 32767 : value < -32768 ? -32768 : value;
    }
}

static uint64_t clamp(long rounds) {
    long length = unknown(16001);
    float *samples = FILLED(float, length, next_random() % 2001 / 1000.0f - 1);
    int16_t *out = FILLED(int16_t, length, 0);
    uint64_t total = 0;
    for (long round = 0; round < rounds; round++) quantize(length, samples, 30000 + round % 9000, out), total += out[round % 97];
    return total;
}

static void apply(int rows, int columns, const int32_t *matrix, const int32_t *vector, int32_t *out) {
    for (int row = 0; row < rows; row++) {
        int32_t sum = 0;
        for (int column = 0; column < columns; column++) sum += matrix[row * columns + column] * vector[column];
        out[row] = sum;
    }
}

static uint64_t narrow(long rounds) {
    int rows = unknown(1000), columns = unknown(13);
    int32_t *matrix = FILLED(int32_t, rows * columns, next_random() % 100), *vector = FILLED(int32_t, 64, next_random() % 100);
    int32_t *out = FILLED(int32_t, rows, 0);
    uint64_t total = 0;
    ROUNDS(vector) apply(rows, columns, matrix, vector, out), total += out[round % rows];
    return total;
}

static void mirror_add(unsigned length, const uint32_t *from, uint32_t *to) {
    for (unsigned i = length; i-- > 0;) to[i] += from[length - 1 - i] >> 3;
}

static uint64_t backwards(long rounds) {
    unsigned length = unknown(12007);
    uint32_t *from = FILLED(uint32_t, length, next_random()), *to = FILLED(uint32_t, length, 0);
    for (long round = 0; round < rounds; round++) mirror_add(length, from, to);
    return checksum(to, length * sizeof *to);
}

static void lengths(long count, const double *x, const double *y, double *out) {
    for (long i = 0; i < count; i++) out[i] = sqrt(x[i] * x[i] + y[i] * y[i]) + out[i] * 0.5;
}

static uint64_t roots(long rounds) {
    long count = unknown(4001);
    double *x = FILLED(double, count, next_random() % 999), *y = FILLED(double, count, next_random() % 777);
    double *out = FILLED(double, count, 0);
    for (long round = 0; round < rounds; round++) lengths(count, x, y, out);
    return checksum(out, count * sizeof *out);
}

static void horner(long count, const float *x, float *out) {
    for (long i = 0; i < count; i++) out[i] = fmaf(fmaf(fmaf(fmaf(0.1f, x[i], 0.2f), x[i], -0.3f), x[i], 0.4f), x[i], out[i] * 0.5f);
}

static uint64_t polynomial(long rounds) {
    long count = unknown(8009);
    float *x = FILLED(float, count, next_random() % 100 / 50.0f), *out = FILLED(float, count, 0);
    for (long round = 0; round < rounds; round++) horner(count, x, out);
    return checksum(out, count * sizeof *out);
}

static long find(long length, const int32_t *values, int32_t wanted) {
    for (long i = 0; i < length; i++)
        if (values[i] == wanted) return i;
    return -1;
}

static uint64_t search(long rounds) {
    long length = unknown(16001);
    int32_t *values = FILLED(int32_t, length, next_random());
    uint64_t total = 0;
    for (long round = 0; round < rounds; round++) total += find(length, values, values[round * 7919 % length]);
    return total;
}

static uint64_t histogram(long rounds) {
    long length = unknown(16001);
    uint8_t *bytes = FILLED(uint8_t, length, next_random());
    uint32_t *counts = FILLED(uint32_t, 256, 0);
    for (long round = 0; round < rounds; round++)
        for (long i = 0; i < length; i++) counts[bytes[i]]++;
    return checksum(counts, 256 * sizeof *counts);
}
