// Compiling these functions looks up support routines, before a message is fetched and while it is in use.
#include <dlfcn.h>
#include <stdio.h>

volatile unsigned __int128 large = 100;

static void show(const char *message) { printf("%s %d\n", message, (int)(large % (large - 93))); }
void (*volatile call_show)(const char *) = show;

static void report(void) {
  const char *message = dlerror();
  printf("%d\n", (int)(large / (large - 93)));
  call_show(message);
}
void (*volatile call_report)(void) = report;

int main(void) {
  if (dlerror()) return 1;
  if (!dlopen("./no-such-library.so", RTLD_NOW)) call_report();
  return dlerror() != NULL;
}
