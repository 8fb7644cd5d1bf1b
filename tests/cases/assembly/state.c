// flags: -mxsave -mfxsr
// What reads and sets the processor's state.
// only: x86_64
#include <cpuid.h>
#include <immintrin.h>
#include <stdio.h>

static _Alignas(64) char saved[2][4096];

int main(void) {
    unsigned highest, name[4] = {0}, control = _mm_getcsr();
    __cpuid(0, highest, name[0], name[2], name[1]);
    printf("%u %s %llx\n", highest, (char *)name, _xgetbv(0));
    _mm_setcsr(control | _MM_ROUND_UP);
    _fxsave(saved[0]);
    _xsave(saved[1], 2);
    _mm_setcsr(control);
    _fxrstor(saved[0]);
    printf("%x\n", _MM_GET_ROUNDING_MODE());
    _mm_setcsr(control);
    _xrstor(saved[1], 2);
    printf("%x\n", _MM_GET_ROUNDING_MODE());
}
