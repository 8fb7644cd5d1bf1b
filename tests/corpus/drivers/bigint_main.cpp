// Number theory on Boost.Multiprecision: integers of any size and of fixed size, fractions and long floats.
#include <boost/multiprecision/cpp_bin_float.hpp>
#include <boost/multiprecision/cpp_int.hpp>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>
#include <vector>

using namespace boost::multiprecision;

static unsigned long digest = 14695981039346656037ul;

static void note(const std::string &text) {
    for (unsigned char letter : text) digest = (digest ^ letter) * 1099511628211ul;
}

// A spigot, which multiplies long numbers by short ones and divides them by each other.
static std::string digits_of_pi(int count) {
    cpp_int numerator = 1, carried = 0, denominator = 1;
    std::string digits;
    for (unsigned term = 1; (int)digits.size() < count; term++) {
        carried = (carried + numerator * 2) * (2 * term + 1);
        denominator *= 2 * term + 1;
        numerator *= term;
        if (numerator > carried) continue;
        cpp_int digit = (numerator * 3 + carried) / denominator;
        if (digit != (numerator * 4 + carried) / denominator) continue;
        digits += char('0' + digit.convert_to<int>());
        carried = (carried - denominator * digit) * 10;
        numerator *= 10;
    }
    return digits;
}

template <class Integer> static Integer next_probable_prime(Integer candidate, int tries) {
    for (candidate |= 1; tries > 0; candidate += 2) {
        if (candidate % 3 == 0 || candidate % 5 == 0 || candidate % 7 == 0) continue;
        if (powm(Integer(2), Integer(candidate - 1), candidate) == 1) break;
        tries--;
    }
    return candidate;
}

static cpp_int product(unsigned from, unsigned to) {
    if (from == to) return from;
    unsigned middle = from + (to - from) / 2;
    return product(from, middle) * product(middle + 1, to);
}

static cpp_rational harmonic(unsigned from, unsigned terms) {
    cpp_rational sum = 0;
    for (unsigned term = from; term < from + terms; term++) sum += cpp_rational(1, term);
    return sum;
}

// Many small numbers, so that making, moving and comparing them is the work.
static std::size_t collatz(cpp_int number, std::map<cpp_int, std::size_t> &known) {
    std::vector<cpp_int> path;
    while (number != 1 && !known.count(number)) {
        path.push_back(number);
        number = bit_test(number, 0) ? cpp_int(number * 3 + 1) : cpp_int(number >> 1);
    }
    std::size_t steps = number == 1 ? 0 : known[number];
    for (auto earlier = path.rbegin(); earlier != path.rend(); ++earlier) known[*earlier] = ++steps;
    return steps;
}

int main(int, char **arguments) {
    int rounds = std::atoi(arguments[1]);
    for (int round = 0; round < rounds; round++) {
        note(digits_of_pi(200 + round % 50));
        note(next_probable_prime<cpp_int>((cpp_int(1) << 300) + round * 1000, 2).str());
        note(next_probable_prime<uint256_t>((uint256_t(1) << 200) + round * 1000, 3).str());
        cpp_int factorial = product(1, 800 + round % 100);
        note(factorial.str());
        note(sqrt(factorial).str(0, std::ios_base::hex));
        note(harmonic(1 + round, 150).str());
        std::map<cpp_int, std::size_t> known;
        note(std::to_string(collatz((cpp_int(1) << 90) + 27 + round, known)));
        cpp_bin_float_100 x = cpp_bin_float_100(round + 2) / 7;
        note(cpp_bin_float_100(exp(x) * log(x) + sqrt(x)).str());
    }
    std::printf("%s %016lx\n", digits_of_pi(20).c_str(), digest);
}
