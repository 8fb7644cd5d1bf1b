// Exceptions through compiled and native frames, in both directions.
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <pthread.h>
#include <stdexcept>
#include <string>
#include <typeinfo>
#include <vector>

struct Noisy {
  const char *name;
  ~Noisy() { std::printf("~%s with %d in flight\n", name, std::uncaught_exceptions()); }
};

void native_throw(int value);
void native_relay(void (*callback)());
std::string native_catch(void (*callback)());

#ifdef NATIVE_HALF

void native_throw(int value) { throw value; }

void native_relay(void (*callback)()) {
  Noisy noisy{"native"};
  callback();
}

std::string native_catch(void (*callback)()) {
  try {
    callback();
  } catch (const std::exception &error) {
    return error.what();
  }
  return "nothing";
}

#else

struct Left { virtual ~Left() = default; int left = 1; };
struct Right { virtual ~Right() = default; int right = 2; };
struct Both : Left, virtual Right {};

[[gnu::noinline]] static long raise(int kind, int depth) {
  char padding[depth + 1];
  padding[depth] = 1;
  if (depth > 0) return raise(kind, depth - 1) * 3 + padding[depth];
  switch (kind) {
  case 0: throw 42;
  case 1: throw Both();
  case 2: throw "text";
  case 3: return std::vector<int>().at(3);
  case 4: native_throw(7);
  case 5: throw 2.5L;
  case 6: return dynamic_cast<Right &>(*new Left).right;
  }
  return 1;
}

static long classify(int kind) {
  try {
    try {
      return raise(kind, 4);
    } catch (int value) {
      if (value == 7) throw;
      return value;
    } catch (const Right &right) {
      return right.right;
    }
  } catch (const char *text) {
    return text[0];
  } catch (const std::logic_error &) {
    return -3;
  } catch (const std::bad_cast &) {
    return -6;
  } catch (...) {
    return -1;
  }
}

struct Partial {
  Noisy member{"member"};
  Partial() { throw std::runtime_error("constructor"); }
};

static void *leave_thread(void *) {
  Noisy noisy{"thread"};
  pthread_exit(nullptr);
}

static void never_throws() noexcept { raise(0, 0); }

int main() {
  // Enough rounds for every function to move up a tier, with sums that live in registers across the throws.
  long a = 0, b = 1, c = 2;
  for (int round = 0; round < 4000; round++) {
    try {
      a += classify(round % 8), b ^= a * 3, c += raise(round % 16, 1);
    } catch (...) {
      c += b % 5;
    }
  }
  std::printf("%ld %ld %ld\n", a, b, c);

  std::puts(native_catch([] { Noisy noisy{"callback"}; Partial partial; }).c_str());
  try {
    native_relay([] { native_relay([] { Noisy noisy{"inner"}; native_throw(9); }); });
  } catch (int value) {
    std::printf("caught %d\n", value);
  }

  std::exception_ptr kept;
  try {
    try { raise(3, 0); } catch (...) { std::throw_with_nested(std::runtime_error("outer")); }
  } catch (...) {
    kept = std::current_exception();
  }
  try {
    std::rethrow_exception(kept);
  } catch (const std::exception &error) {
    try { std::rethrow_if_nested(error); } catch (const std::out_of_range &) { std::printf("%s, nested\n", error.what()); }
  }

  pthread_t thread;
  pthread_create(&thread, nullptr, leave_thread, nullptr);
  pthread_join(thread, nullptr);

  std::set_terminate([] { std::puts("terminate"), std::exit(0); });
  never_throws();
  return 1;
}

#endif
