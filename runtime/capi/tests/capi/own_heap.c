// A signal handler may make a first call while its thread is inside malloc, so compiling must not need that.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "jithost.h"

void *__libc_malloc(size_t size);

static _Thread_local long mallocs;

void *malloc(size_t size) {
    mallocs++;
    return __libc_malloc(size);
}

static void check(jh_error *error) {
    if (error) {
        fputs(jh_error_message(error), stderr);
        exit(1);
    }
}

int main(void) {
    const char *text = "define i32 @answer() { ret i32 42 }";
    jh_host *host;
    jh_module *module;
    jh_code answer;
    check(jh_host_new(NULL, &host));
    check(jh_module_read(host, "answer", text, strlen(text), &module));
    check(jh_load(host, module));
    check(jh_function_address(host, "answer", &answer));
    check(jh_attach_thread(host));

    long before = mallocs;
    int result = ((int (*)(void))answer)();
    printf("%d, after %ld calls of malloc\n", result, mallocs - before);
}
