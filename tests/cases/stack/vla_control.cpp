// Dynamic blocks among everything else that a frame has: loops that turn hot, spilled values, arguments on the
// stack, variadic arguments, exceptions, longjmp and tail calls.
#include <alloca.h>
#include <csetjmp>
#include <cstdarg>
#include <cstdint>
#include <cstdio>
#include <cstring>

#define APART __attribute__((noinline))

volatile int length = 700;

APART long sum_of_nine(long a, long b, long c, long d, long e, long f, long g, long h, const char *bytes) {
  return a + b + c + d + e + f + g + h + bytes[0] + bytes[length - 1];
}

APART void fill(void *bytes, int mark, int count) { memset(bytes, mark, count); }

// The outer array is made in baseline code, and freed after the inner loop has moved up a tier.
APART long nested_loops() {
  long a = 1, b = 2, c = 3, d = 4, e = 5, f = 6, g = 7, h = 8;
  double scale = 1;
  for (int round = 0; round < 3; round++) {
    char outer[length + round];
    fill(outer, round, sizeof outer);
    for (int i = 0; i < 100000; i++) {
      char inner[length + i % 5000];
      fill(inner, i, length);
      a = sum_of_nine(a, b, c, d, e, f, g, h, inner) % 1009 + outer[i % length];
      b += a, c ^= b, d += c, e ^= d, f += e & 255, g ^= f, h += g & 15, scale += 0.5;
    }
  }
  return a + b + c + d + e + f + g + h + long(scale);
}

struct Link {
  Link *next;
  long value;
};

APART long list_in_the_frame(int count) {
  Link *head = nullptr;
  for (int i = 0; i < count; i++) {
    Link *link = static_cast<Link *>(alloca(sizeof(Link)));
    *link = {head, i};
    head = link;
  }
  long sum = 0;
  for (; head; head = head->next) sum += head->value;
  return sum;
}

APART long variadic(int count, ...) {
  char large[20000];
  long values[count * 100];
  fill(large, 3, sizeof large);
  va_list list;
  va_start(list, count);
  for (int i = 0; i < count; i++) values[i * 100] = va_arg(list, long);
  va_end(list);
  void *aligned = __builtin_alloca_with_align(length, 8 * 256);
  fill(aligned, 9, length);
  return values[0] + values[(count - 1) * 100] + large[0] + large[19999] + uintptr_t(aligned) % 256;
}

struct Adder {
  long &sum;
  const char *bytes;
  ~Adder() { sum += bytes[length - 1]; }
};

APART void throw_from(int depth, long &sum) {
  char bytes[length + depth];
  fill(bytes, depth, sizeof bytes);
  Adder adder{sum, bytes};
  if (depth == 0) throw 7;
  throw_from(depth - 1, sum);
}

APART long catching() {
  long sum = 0;
  for (int i = 0; i < 1000; i++) {
    char bytes[length * 200];
    fill(bytes, 1, length);
    try {
      throw_from(3, sum);
    } catch (int thrown) {
      sum += thrown + bytes[0] + i;
    }
  }
  return sum;
}

jmp_buf again;

APART void jump() { longjmp(again, 1); }

// Each jump frees a block, which was filled after setjmp had seen the frame.
APART long jumping() {
  volatile long rounds = 0;
  char *kept = static_cast<char *>(alloca(length));
  fill(kept, 5, length);
  setjmp(again);
  if (++rounds == 2000) return rounds + kept[0] + kept[length - 1];
  fill(alloca(length * 100), -1, length * 100);
  jump();
  return 0;
}

APART long count_down(long left, long sum) {
  if (left == 0) return sum;
  char *bytes = static_cast<char *>(alloca(length));
  fill(bytes, 1, length);
  [[clang::musttail]] return count_down(left - 1, sum + bytes[length - 1]);
}

int main() {
  long a = length + 1, b = length + 2, c = length + 3, d = length + 4, e = length + 5;
  printf("%ld %ld\n", nested_loops(), list_in_the_frame(50000));
  printf("%ld\n", variadic(9, 1L, 2L, 3L, 4L, 5L, 6L, 7L, 8L, 9L));
  printf("%ld %ld %ld\n", catching(), jumping(), count_down(300000, 0));
  printf("%ld %ld %ld %ld %ld\n", a, b, c, d, e);
}
