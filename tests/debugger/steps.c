// What `check` debugs. It finds a line by the word in the comment at its end.
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

volatile long total;

static void inner(long x) {
    total += x; // adds
}

static void middle(long x) {
    inner(x ^ 5); // calls-inner
    total ^= 1;
}

__attribute__((noinline)) void outer(long x) {
    middle(x * 3); // calls-middle
    total += 2;    // goes-on
}

// Its loop is entered in optimized code while it runs, and it stops there only if that code has breakpoints too.
__attribute__((noinline)) void spin(long rounds) {
    for (long i = 0; i < rounds; i++) {
        total += i;
        if (i % 4096 == 4095)
            total -= 7; // rarely
    }
}

int main(void) {
    for (long i = 0; i < 40; i++)
        outer(i); // calls-outer
    spin(5 * 4096);
    // The child runs the code in which the parent has breakpoints, and must neither meet nor remove them.
    int status = 1;
    if (fork() == 0) {
        outer(1);
        _exit(0);
    }
    wait(&status);
    outer(2);
    printf("total %ld, child %d\n", total, status);
}
