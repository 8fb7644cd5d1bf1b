// These ways to fork run no pthread_atfork handlers. Parent and child each make first calls afterwards.
#define _GNU_SOURCE
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define GIVES(n) static int gives##n(void) { return n; }
GIVES(0) GIVES(1) GIVES(2) GIVES(3) GIVES(4) GIVES(5) GIVES(6) GIVES(7)
int (*volatile functions[])(void) = {gives0, gives1, gives2, gives3, gives4, gives5, gives6, gives7};
static int go[2], ready[2], way;

static int child(void *unused) {
  char byte;
  alarm(10);
  functions[2 * way]();
  write(ready[1], "", 1);
  read(go[0], &byte, 1);
  _exit(functions[2 * way]());
}

static long split(void) {
  static _Alignas(16) char stack[1 << 18];
  switch (way) {
    case 0: return _Fork();
    case 1: return syscall(SYS_fork);
    case 2: return syscall(SYS_clone, (long)SIGCHLD, 0L, 0L, 0L, 0L);
    default: return clone(child, stack + sizeof stack, SIGCHLD, 0);
  }
}

int main(void) {
  pipe(go);
  pipe(ready);
  for (; way < 4; way++) {
    int status;
    char byte;
    if (split() == 0) child(0);
    read(ready[0], &byte, 1);
    int own = functions[2 * way + 1]();
    write(go[1], "", 1);
    wait(&status);
    printf("%d %x\n", own, status);
  }
}
