// flags: -mavx
// Exceptions pass through the thunks of unusual conventions, and the registers that callers keep survive.
// only: x86_64
#include <cstdio>
#include <immintrin.h>

struct alignas(64) Big { long words[8]; };
#define APART __attribute__((noinline))

APART void raise_if(long n) { if (n % 3 == 0) throw n; }
APART __attribute__((preserve_none)) long none(long n) { raise_if(n); return n + 1; }
APART __attribute__((preserve_most)) long most(long n) { raise_if(n); return n + 2; }
APART __m256 wide(__m256 v) { raise_if(v[7]); return v + v; }
APART long aligned(Big big) { raise_if(big.words[7]); return big.words[7] + 3; }

APART long call(int which, long n) {
  switch (which) {
  case 0: return none(n) + n;
  case 1: return most(n) + n;
  case 2: return wide(_mm256_set1_ps(n))[5] + n;
  default: return aligned(Big{{0, 0, 0, 0, 0, 0, 0, n}}) + n;
  }
}

int main() {
  long returned = 0, caught = 0, here = 0, odd = 1, even = 2;
  for (long n = 0; n < 2000; n++) {
    try { returned += call(n % 4, n); } catch (long thrown) { caught += thrown; }
    try { here += none(n); } catch (long thrown) { here -= thrown; }
    odd += even ^ n, even += odd & 7;
  }
  std::printf("%ld %ld %ld %ld %ld\n", returned, caught, here, odd, even);
}
