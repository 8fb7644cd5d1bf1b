// Registries that a linker gathers. Weak bounds allow for an empty section.
#include <stdio.h>

struct task {
  const char *name;
  int runs;
};

__attribute__((used, section("weights"))) static const short light = 30, heavy = 12;
__attribute__((used, section("tasks"))) struct task first = {"first"}, second = {"second"};

extern const short __start_weights[] __attribute__((weak)), __stop_weights[] __attribute__((weak));
extern const int __start_nothing[] __attribute__((weak)), __stop_nothing[] __attribute__((weak));
extern struct task __start_tasks[], __stop_tasks[];

int main(void) {
  for (const short *weight = __start_weights; weight < __stop_weights; weight++) printf("%d\n", *weight);
  for (int round = 0; round < 1000; round++)
    for (struct task *task = __start_tasks; task != __stop_tasks; task++) task->runs++;
  printf("%s %d, %s %d\n", first.name, first.runs, __stop_tasks[-1].name, second.runs);
  return __start_nothing != __stop_nothing;
}
