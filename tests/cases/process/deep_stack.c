// The program sees the limit on its stack that it was given, and can use that much in any tier.
#include <stdio.h>
#include <sys/resource.h>

static long depth(long left) {
    volatile char room[200];
    room[0] = left;
    return left ? 1 + depth(left - 1) + room[0] - (char)left : 0;
}

int main(void) {
    struct rlimit limit;
    getrlimit(RLIMIT_STACK, &limit);
    printf("%ld %ld\n", (long)limit.rlim_cur, depth(limit.rlim_cur < 8 << 20 ? 100 : 30000));
}
