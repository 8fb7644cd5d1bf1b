// flags: -march=native
// Vector loops run between the frames that an exception unwinds, with values live across them and a check inside.
#include <cstdio>
#include <stdexcept>
#include <vector>

struct Noisy {
    long &total;
    ~Noisy() { total += 3; }
};

[[gnu::noinline]] static void scale(std::vector<int> &values, size_t count, int factor, long &total) {
    Noisy noisy{total};
    for (size_t i = 0; i < count; i++) values.at(i) = (values.at(i) * factor + 1) & 0xffff;
    for (int value : values) total += value;
    if (total % 7 == 0) throw total;
}

int main() {
    std::vector<int> values(1003, 1);
    long total = 0, out_of_range = 0, thrown = 0;
    for (int round = 0; round < 3000; round++) {
        try {
            scale(values, 990 + round % 16, round | 1, total);
        } catch (const std::out_of_range &) {
            out_of_range++;
        } catch (long value) {
            thrown += value % 1000;
        }
    }
    std::printf("%ld %ld %ld\n", total, out_of_range, thrown);
}
