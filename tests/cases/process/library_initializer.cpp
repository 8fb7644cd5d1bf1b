// A library's initializer runs before the program's, yet already has its variables and its `operator new`.
#include <cstdio>
#include <cstdlib>
#include <new>

int first_value = 7;
static long blocks;
extern int *made_by_library;

void *operator new(std::size_t size) { return blocks++, (char *)malloc(size + 16) + 16; }
void operator delete(void *block) noexcept { block ? free((char *)block - 16) : void(); }
void operator delete(void *block, std::size_t) noexcept { operator delete(block); }

int main() {
    printf("%d %d\n", *made_by_library, blocks > 0);
    delete made_by_library;
}
