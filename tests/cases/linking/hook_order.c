// Every way to run code before and after main, in the linker's order.
#include <stdio.h>

#define IN_SECTION(name, where)                                                                                        \
  static void name(void) { puts(#name); }                                                                              \
  __attribute__((used, section(where))) static void (*name##_at)(void) = name;
#define MARKED(name, ...)                                                                                              \
  __attribute__((__VA_ARGS__)) static void name(void) { puts(#name); }

IN_SECTION(init_first, ".init_array")
IN_SECTION(ctors_first, ".ctors")
IN_SECTION(init_second, ".init_array")
IN_SECTION(ctors_second, ".ctors")
IN_SECTION(init_300, ".init_array.00300")
IN_SECTION(ctors_250, ".ctors.65285")
IN_SECTION(preinit, ".preinit_array")
MARKED(constructor, constructor)
MARKED(constructor_200, constructor(200))

IN_SECTION(fini_first, ".fini_array")
IN_SECTION(dtors_first, ".dtors")
IN_SECTION(fini_second, ".fini_array")
IN_SECTION(dtors_second, ".dtors")
IN_SECTION(fini_300, ".fini_array.00300")
IN_SECTION(dtors_250, ".dtors.65285")
MARKED(destructor, destructor)
MARKED(destructor_200, destructor(200))

int main(void) { puts("main"); }
