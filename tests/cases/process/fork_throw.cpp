// Children are forked while another thread throws. Each throws too, and one that hangs is ended by its alarm.
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

__attribute__((noinline)) static void once() {
  try { throw 1; } catch (int) {}
}

int main() {
  once();
  pthread_t thread;
  pthread_create(&thread, nullptr, [](void *) -> void * { for (;;) once(); }, nullptr);
  int status = 0;
  for (int child = 0; child < 100 && status == 0; child++) {
    if (fork() == 0) { alarm(10); once(); _exit(0); }
    wait(&status);
  }
  _exit(status != 0);
}
