// A wrapper finds what it wraps, in the C library or in another, and never itself.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

int from_library(void);

int puts(const char *text) {
    int (*wrapped)(const char *) = dlsym(RTLD_NEXT, "puts");
    printf("wrapped ");
    return wrapped(text);
}

int answer(void) { return ((int (*)(void))dlsym(RTLD_NEXT, "answer"))() + 1; }

int main(void) {
    puts("text");
    printf("%d %d %d\n", answer(), from_library(), dlsym(RTLD_NEXT, "main") == NULL);
    printf("%d\n", dlsym(RTLD_NEXT, "answer") != NULL && dlerror() == NULL);
    return 0;
}
