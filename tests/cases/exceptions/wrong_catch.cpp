// Destroying the array is a hot loop between the landing pad and the choice of a handler.
#include <cstdio>
#include <stdexcept>
#include <string>
#include <vector>

int main(int argc, char **) {
  try {
    std::stoi("1");
  } catch (std::invalid_argument &) {
    puts("bad number");
  }
  try {
    std::vector<int> cells[200000];
    for (int i = 0; i < 200000; i += 1000) cells[i].resize(4);
    cells[0].at(argc + 9);
  } catch (std::out_of_range &) {
    puts("out of range");
  } catch (std::bad_alloc &) {
    puts("out of memory");
  }
}
