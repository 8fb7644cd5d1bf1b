// A program without threads changes its environment, while optimizer threads compile what it calls next.
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>

static volatile int one = 1;

#define FOUR(each, name) each(name##0) each(name##1) each(name##2) each(name##3)
#define SIXTEEN(each, name) FOUR(each, name##0) FOUR(each, name##1) FOUR(each, name##2) FOUR(each, name##3)
#define MANY(each, name) SIXTEEN(each, name##0) SIXTEEN(each, name##1) SIXTEEN(each, name##2) SIXTEEN(each, name##3)
#define ALL(each) MANY(each, a) MANY(each, b) MANY(each, c) MANY(each, d) MANY(each, e) MANY(each, f)

#define DEFINE(name) \
    __attribute__((noinline)) int step_##name(int sum) { return sum + one; }
#define CALL(name) sum = step_##name(sum);

ALL(DEFINE)

int main(void) {
    static char entry[] = "PUT=there";
    char name[16];
    for (int round = 0; round < 200; round++) {
        clearenv();
        for (int number = 0; number < 60; number++) {
            sprintf(name, "V%d", number);
            setenv(name, "set", 0);
        }
    }
    putenv(entry);
    unsetenv("V1");
    int sum = 0;
    ALL(CALL)
    printf("%d %s %s %d %d\n", sum, getenv("V0"), getenv("PUT"), getenv("V1") == NULL, setenv("=", "", 1));
    return 0;
}
