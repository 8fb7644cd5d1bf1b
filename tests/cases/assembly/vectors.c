// flags: -march=x86-64-v3
// Vectors as operands, in loops that keep others in registers.
// only: x86_64
#include <immintrin.h>
#include <stdio.h>

static double left[256], right[256];

static double dot(void) {
    __m256d sums[2] = {{0}, {1}}, scale = _mm256_set1_pd(right[3]);
    for (int at = 0; at < 256; at += 8) {
        for (int half = 0; half < 2; half++) {
            __m256d a = _mm256_loadu_pd(left + at + 4 * half), b = _mm256_loadu_pd(right + at + 4 * half);
            __asm__("vfmadd231pd %[a], %[b], %[sum]" : [sum] "+x"(sums[half]) : [a] "xm"(a), [b] "x"(b));
        }
        __asm__("" : "+x"(sums[0]), "+x"(sums[1]));
        __asm__("vxorpd %%ymm2, %%ymm2, %%ymm2; vpcmpeqd %%ymm3, %%ymm3, %%ymm3" : : : "xmm2", "xmm3", "xmm4");
        __asm__("vaddpd %0, %1, %1; vaddpd %x2, %x2, %x0" : "+x"(sums[0]), "+&x"(sums[1]) : "x"(scale));
    }
    __m256d total = sums[0] + sums[1] * scale;
    return total[0] + total[1] + total[2] + total[3];
}

static int named(int x) {
    register __m128i fourteen __asm__("xmm14") = _mm_set1_epi32(x), fifteen __asm__("xmm15") = _mm_set1_epi32(2);
    __asm__("vpslld $2, %0, %0; vpaddd %1, %0, %1" : "+x"(fourteen), "+x"(fifteen));
    __m128i difference = _mm_mullo_epi32(fifteen, fourteen);
    __m64 narrow = _mm_cvtsi32_si64(x);
    __asm__("paddb %0, %0" : "+y"(narrow));
    __asm__ volatile("emms");
    return _mm_extract_epi32(difference, 2) + _mm_cvtsi64_si32(narrow);
}

// As libyuv ends its loops.
static float spread(float x) {
    float lanes[8];
    __asm__("vbroadcastss %1, %%ymm4; vmovups %%ymm4, %0; vzeroupper" : "=m"(lanes) : "x"(x) : "xmm4");
    return lanes[7] + x;
}

static long mixed(int rounds) {
    __m256i a = _mm256_set1_epi32(rounds), b = _mm256_set1_epi32(3);
    __m128i unused;
    long count = 0;
    while (rounds--)
        __asm__("vpaddd %0, %2, %2; vpxor %2, %0, %0; inc %1" : "+x"(a), "+r"(count), "+x"(b), "=x"(unused));
    return a[3] ^ b[2] ^ count;
}

static __m128i leaf(int unused, __m128i a, double scale, __m128i b) {
    return scale > 4 ? b : _mm_shuffle_epi8(_mm_add_epi32(a, _mm_set1_epi32(scale)), b);
}
static __m128i (*volatile to_leaf)(int, __m128i, double, __m128i) = leaf;

int main(void) {
    for (int round = 0; round < 8; round++) {
        __m128i picked = to_leaf(0, _mm_set_epi32(1, 2, 3, round), round, _mm_set_epi32(4, 0x0c08, 0x8004, 0));
        printf("%g %lx %llx %llx\n", spread(round), mixed(9 * round), picked[0], picked[1]);
    }
    for (int at = 0; at < 256; at++) left[at] = at / 8.0, right[at] = 3 - at % 5;
    for (int round = 0; round < 20; round++) printf("%g %d\n", dot(), named(round)), left[round]++;
}
