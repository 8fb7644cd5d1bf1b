// Thread-local variables end with their thread, the newest first, and before the exit handlers.
#include <cstdio>
#include <cstdlib>
#include <pthread.h>

struct Noisy {
  const char *name;
  ~Noisy();
};

static void use_late() { thread_local Noisy late{"late"}; }

Noisy::~Noisy() {
  puts(name);
  if (name[0] == 'f') use_late();
}

static void *use_both(void *) {
  thread_local Noisy first{"first"}, second{"second"};
  return nullptr;
}

int main() {
  pthread_t thread;
  pthread_create(&thread, nullptr, use_both, nullptr);
  pthread_join(thread, nullptr);
  use_both(nullptr);
  atexit([] { puts("exit"); });
}
