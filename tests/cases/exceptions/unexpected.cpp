// After the handler throws, the library reads the exception specification again.
// flags: -std=c++14
#include <cstdio>
#include <exception>

struct A {};
struct B {};
struct Noisy {
  ~Noisy() { printf("cleanup "); }
};

__attribute__((noinline)) void raise_a() { throw A(); }
__attribute__((noinline)) void raise_b() { throw B(); }
__attribute__((noinline)) void only_a() throw(A) { raise_b(); }

void translate() {
  Noisy noisy;
  raise_a();
}

int main() {
  std::set_unexpected(translate);
  try {
    only_a();
  } catch (A &) {
    puts("caught A");
  }
}
