// Opens the library as a foreign function interface does. Its thread-local data must then fit in what the
// dynamic loader has kept spare.

#include <assert.h>
#include <dlfcn.h>
#include <jithost.h>
#include <stdio.h>

#define FIND(name) __typeof__(name) *name##_; *(void **)&name##_ = dlsym(library, #name)

int main(void) {
    void *library = dlopen("libjithost.so", RTLD_NOW);
    if (!library) return fputs(dlerror(), stderr), 1;
    FIND(jh_host_new);
    FIND(jh_module_read);
    FIND(jh_load);
    FIND(jh_function_address);

    static const char TEXT[] = "define i32 @answer() { ret i32 42 }";
    jh_host *host;
    jh_module *module;
    jh_code answer;
    assert(!jh_host_new_(NULL, &host) && !jh_module_read_(host, "answer", TEXT, sizeof TEXT - 1, &module));
    assert(!jh_load_(host, module) && !jh_function_address_(host, "answer", &answer));
    printf("%d\n", ((int (*)(void))answer)());
}
