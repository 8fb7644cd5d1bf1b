// Every kind of access through a pointer in address space 256 counts from the base of gs, wherever that is now.
// only: x86_64
#include <asm/prctl.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

struct pair { long first, second; };
long areas[2][8];

int main(void) {
  long __seg_gs *words = 0;
  for (int round = 0; round < 4000; round++) {
    syscall(SYS_arch_prctl, ARCH_SET_GS, areas[round % 2]);
    for (int at = 0; at < 8; at++) words[at] += round + at;
    __atomic_fetch_add(&words[1], 3, __ATOMIC_SEQ_CST);
    struct pair copy = *(struct pair __seg_gs *)16;
    words[7] ^= copy.first + copy.second;
  }
  for (int at = 0; at < 16; at++) printf("%ld ", areas[at / 8][at % 8]);
}
