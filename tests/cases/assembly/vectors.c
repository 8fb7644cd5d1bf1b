// flags: -march=x86-64-v3
// Vectors as operands, in loops that keep others in registers.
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

int main(void) {
    for (int at = 0; at < 256; at++) left[at] = at / 8.0, right[at] = 3 - at % 5;
    for (int round = 0; round < 20; round++) printf("%g %d\n", dot(), named(round)), left[round]++;
}
