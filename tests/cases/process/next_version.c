// A wrapper finds one version of what it wraps, in a library that comes after the program.
// only: x86_64
// load: libz.so.1
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

const char *zlibVersion(void);

unsigned long compressBound(unsigned long bytes) {
    unsigned long (*wrapped)(unsigned long) = dlvsym(RTLD_NEXT, "compressBound", "ZLIB_1.2.0");
    return wrapped(bytes) + 1;
}

int main(void) {
    printf("%c %lu\n", *zlibVersion(), compressBound(100));
    printf("%d\n", dlvsym(RTLD_NEXT, "compressBound", "ZLIB_0") == NULL);
    return 0;
}
