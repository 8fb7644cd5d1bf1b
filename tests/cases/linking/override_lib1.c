#include <unistd.h>

int rand(void) { return getpid() ? 4 : 0; }
