// Every kind of operand, in functions that the emitter takes and, with a 128-bit local, in ones that Cranelift does.
// only: x86_64
#include <stdint.h>
#include <stdio.h>
#include <string.h>

static volatile long seed = 0x123456789;
static long counter;
static int twice(int x) { return 2 * x; }

#define INLINE static inline __attribute__((always_inline))

INLINE void registers(long x) {
    unsigned long low, high, sum = x;
    __asm__("mulq %3" : "=a"(low), "=d"(high) : "%0"(x), "rm"(x + 7) : "cc");
    __asm__("mov %1, %0; add %2, %0; add %1, %0" : "=&r"(sum) : "r"(low), "g"(high));
    unsigned char byte;
    unsigned short word = x;
    __asm__("xchgb %b0, %h0" : "+Q"(word));
    __asm__("movb %b1, %0; addb %2, %0" : "=&q"(byte) : "r"(x), "n"(-3));
    int shifted = x;
    __asm__("roll %b1, %k0; subl $%c2, %0; addl $%n2, %0" : "+r"(shifted) : "Ic"((int)x & 7), "i"(5));
    __asm__("{addl %1, %0|add %0, %1}" : "+r,m"(shifted) : "m,r"(byte + 1));
    __asm__("lea %a1, %0" : "=r"(high) : "r"(low));
    register long eight __asm__("r8") = x, twelve __asm__("r12") = 5, fifteen __asm__("r15");
    __asm__("lea (%%r8,%%r12), %%r15; mov $-1, %%rbx; mov $-1, %%r13" : "=r"(fifteen) : "r"(eight), "r"(twelve) : "rbx", "r13");
    long kept = fifteen, same;
    __asm__("" : "=a"(same) : "a"(x));
    printf("%lx %lx %lx %x %x %x %lx %lx\n", low, high, sum, word, byte, shifted, kept, same);
}

INLINE void many(long x) {
    long a = x, b = x + 1, c = x + 2, d = x + 3, e = x + 4, f = x + 5, g = x + 6, h = x + 7, i = x + 8, j = x + 9, k = 1;
    __asm__("add %1, %0; add %2, %1; add %3, %2; add %4, %3; add %5, %4; add %6, %5; add %7, %6; add %8, %7\n"
            "add %9, %8; add %10, %9; add %0, %10"
            : "+r"(a), "+r"(b), "+r"(c), "+r"(d), "+r"(e), "+r"(f), "+r"(g), "+r"(h), "+r"(i), "+r"(j), "+r"(k));
    printf("%lx %lx %lx %lx %lx %lx %lx %lx %lx %lx %lx %lx\n", a, b, c, d, e, f, g, h, i, j, k, x);
}

INLINE void memory(long x) {
    long pair[2] = {x, 3}, old = 5, second;
    char copy[8], *to = copy;
    const char *from = "copied!";
    size_t count = sizeof copy;
    _Bool is_zero, carries;
    __asm__ volatile("lock; xaddq %0, %1" : "+r"(old), "+m"(counter) : : "memory");
    __asm__("movq %H1, %0; addq %1, %0" : "=&r"(second) : "o"(pair));
    __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(count) : : "memory");
    __asm__("subq %3, %0" : "+rm"(pair[1]), "=@ccz"(is_zero), "=@ccc"(carries) : "er"(3L));
    void *self, *again;
    __asm__("movq %%fs:0, %0" : "=r"(self));
    __asm__("movq %%fs:%1, %0" : "=r"(again) : "m"(*(void **)16));
    printf("%ld %ld %s %zu %d %d %d\n", old, second, copy, count, is_zero, carries, self == again);
}

INLINE void crowded(long x) {
    static long table[16] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16};
    long a = x, b = 1, c = 2, d = 3, e = 4, f = 5, g = 6, h = 7, i = 8, j = 9, k = 10, l = 11, m = 12, n = 13, out;
    __asm__("add %0, %1; add %1, %13; xchg %2, %12"
            : "+r"(a), "+r"(b), "+r"(c), "+r"(d), "+r"(e), "+r"(f), "+r"(g), "+r"(h), "+r"(i), "+r"(j), "+r"(k), "+r"(l),
              "+r"(m), "+r"(n));
    printf("%lx %lx %lx %lx %lx\n", b, c, m, n, a + d + e + f + g + h + i + j + k + l);
    __asm__("mov %1, %0; add %2, %0; add %3, %0; add %4, %0; add %5, %0"
            : "=&r"(a)
            : "m"(table[9]), "m"(table[2]), "m"(counter), "m"(table[15]), "m"(table[0])
            : "rax", "rdx", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15");
    // As libsecp256k1 multiplies: no register is left for the locals.
    long *from = table, first, second, third;
    __asm__ volatile("mov (%%rsi), %%r8; mov %%r8, %1; add 8(%%rbx), %%r8; mov %%r8, %2; add %1, %%r8; mov %%r8, %3\n"
                     "add %2, %%r8; mov %%r8, (%%rdi)"
                     : "+S"(from), "=&m"(first), "=&m"(second), "=&m"(third)
                     : "b"(table), "D"(&out)
                     : "rax", "rcx", "rdx", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15", "memory");
    printf("%ld %ld %ld %ld %ld\n", a, first, second, third, out);
}

// As Google Benchmark keeps a value from the optimizer.
#define KEEP(value) __asm__ volatile("" : "+r,m"(value) : : "memory")

INLINE void objects(long x) {
    struct { long a, b, c; } large = {x, 2, 3};
    struct { char a, b, c; } odd = {x, 5, 6};
    _Complex double number = x;
    KEEP(large);
    KEEP(odd);
    KEEP(number);
    printf("%lx %d %a\n", large.a + large.c, odd.a + odd.c, __real__ number);
}

INLINE void floats(double x) {
    double root, scaled;
    float single = x;
    long bits;
    long double wide = x, sine, cosine;
    short truncated;
    __asm__("sqrtsd %1, %0" : "=x"(root) : "xm"(x));
    __asm__("addss %0, %0" : "+x"(single));
    __asm__("movq %1, %0" : "=r"(bits) : "x"(root));
    __asm__("fsincos" : "=t"(cosine), "=u"(sine) : "0"(wide));
    __asm__("fscale" : "=t"(scaled) : "0"(x), "u"(3.0));
    __asm__("fistps %0" : "=m"(truncated) : "t"(wide / 1e6) : "st");
    char is_above;
    __asm__("fucomi %1, %2; seta %0" : "=q"(is_above) : "f"(2.0), "t"(x));
    printf("%a %a %lx %La %La %a %d %d\n", root, single, bits, sine, cosine, scaled, truncated, is_above);
}

INLINE int jumps(int x) {
    int left;
    __asm__ goto("mov %1, %0; sub $1, %0; jz %l[one]; js %l[none]" : "=r"(left) : "r"(x) : "cc" : none, one);
    __asm__("1: add $3, %0; dec %1; jnz 1b; jmp .Lend%=; ud2; .Lend%=:" : "+r"(x), "+r"(left));
    return x;
one:
    return left + 100;
none:
    return left - 100;
}

INLINE void system_and_symbols(void) {
    long written;
    fflush(stdout);
    __asm__ volatile("syscall" : "=a"(written) : "0"(1L), "D"(1L), "S"("raw\n"), "d"(4L) : "rcx", "r11", "memory");
    int argument = 21, result;
    long *address, value;
    __asm__ volatile("sub $128, %%rsp; call %P2; add $128, %%rsp" : "=a"(result), "+D"(argument) : "X"(twice)
                     : "rcx", "rdx", "rsi", "r8", "r9", "r10", "r11", "memory");
    __asm__("lea %c2(%%rip), %0; mov %c2(%%rip), %1" : "=r"(address), "=r"(value) : "Ws"(&counter) : "memory");
    register char *pointer __asm__("rsp");
    __asm__("" : "=r"(pointer));
    char here;
    printf("%ld %d %d %ld %d\n", written, result, address == &counter, value, (size_t)(&here - pointer) < 1 << 16);
}

#define BOTH(name, call)                                                                                         \
    __attribute__((noinline)) static void name##_emitted(void) { call; }                                         \
    __attribute__((noinline)) static void name##_by_cranelift(void) { volatile __int128 wide = seed; call; (void)wide; }

BOTH(registers, registers(seed))
BOTH(many, many(seed))
BOTH(memory, memory(seed))
BOTH(crowded, crowded(seed))
BOTH(objects, objects(seed))
BOTH(floats, floats(seed))
BOTH(jumps, printf("%d %d %d\n", jumps(seed - seed), jumps(seed / seed), jumps(seed & 15)))
BOTH(symbols, system_and_symbols())

int main(void) {
    for (int round = 0; round < 8; round++) {
        registers_emitted(), registers_by_cranelift(), many_emitted(), many_by_cranelift();
        memory_emitted(), memory_by_cranelift(), floats_emitted(), floats_by_cranelift();
        crowded_emitted(), crowded_by_cranelift(), objects_emitted(), objects_by_cranelift();
        jumps_emitted(), jumps_by_cranelift(), symbols_emitted(), symbols_by_cranelift();
    }
}
