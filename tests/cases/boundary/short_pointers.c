// flags: -fms-extensions
// Pointers of 32 bits: in memory, in arithmetic, across calls, and widened either way.
#include <stdio.h>
#include <sys/mman.h>

struct node { struct node *__ptr32 next; int value; };
struct node last = {0, 42};
static volatile unsigned high = 0x80000004;

__attribute__((noinline)) static int *__ptr32 beyond(int *__ptr32 first, long count) { return first + count; }

int main(void) {
    struct node *nodes = mmap(0, 1 << 16, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_32BIT, -1, 0);
#pragma clang loop vectorize(disable) unroll(disable)
    for (int at = 0; at < 1000; at++) nodes[at] = (struct node){at < 999 ? nodes + at + 1 : 0, at};
    long sum = 0;
    for (struct node *__ptr32 node = nodes; node; node = node->next) sum += node->value;
    int *__ptr32 words = (int *)nodes;
#pragma clang loop vectorize(disable) unroll(disable)
    for (int at = 2000; at < 3000; at++) words[at] = words[2 * (at - 2000) + 1] * 3;
    int *__ptr32 __sptr by_sign = (int *__ptr32 __sptr)high;
    int *__ptr32 __uptr by_zero = (int *__ptr32 __uptr)high;
    printf("%zu %d %ld %d %p %p\n", sizeof last, ((int *)&last)[1], sum, *beyond(words, 2500), (int *)by_sign, (int *)by_zero);
}
