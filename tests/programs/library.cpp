// The C++ standard library: containers, formatting, virtual calls, threads and thread-local objects.
#include <algorithm>
#include <atomic>
#include <complex>
#include <functional>
#include <future>
#include <iomanip>
#include <iostream>
#include <map>
#include <memory>
#include <mutex>
#include <numeric>
#include <random>
#include <sstream>
#include <thread>
#include <unordered_map>
#include <variant>
#include <vector>

struct Announcer {
  std::string name;
  explicit Announcer(std::string name) : name(std::move(name)) { std::cout << "+" << this->name << "\n"; }
  ~Announcer() { std::cout << "-" << name << "\n"; }
};

static Announcer global("global");

struct Shape {
  virtual ~Shape() = default;
  virtual double area() const = 0;
};
struct Named {
  virtual std::string name() const { return "unnamed"; }
};
struct Square : Named, Shape {
  double side;
  explicit Square(double side) : side(side) {}
  double area() const override { return side * side; }
  std::string name() const override { return "square"; }
};
struct Circle : virtual Shape {
  double area() const override { return 3.25; }
};

static void containers() {
  std::mt19937_64 random(5);
  std::vector<unsigned> numbers(30000);
  std::generate(numbers.begin(), numbers.end(), [&] { return std::uniform_int_distribution<unsigned>(0, 9999)(random); });
  std::sort(numbers.begin(), numbers.end(), std::greater<>());
  std::map<unsigned, int> ordered;
  std::unordered_map<std::string, int> hashed;
  for (unsigned number : numbers) ordered[number % 97]++, hashed[std::to_string(number)]++;
  std::cout << std::accumulate(numbers.begin(), numbers.end(), 0ull) << " " << ordered.rbegin()->second << " " << hashed.size() << "\n";

  std::ostringstream text;
  text << std::setw(12) << std::setprecision(5) << std::normal_distribution<>()(random) << std::hex << " " << 48879 << " " << 1.0L / 3;
  std::cout << text.str() << " " << std::complex<double>(1, 2) / std::complex<double>(3, numbers[0]) << "\n";
  for (std::variant<int, std::string> value : {std::variant<int, std::string>(3), {"three"}})
    std::visit([](const auto &inner) { std::cout << inner << "\n"; }, value);
}

static void virtual_calls() {
  std::vector<std::shared_ptr<Shape>> shapes;
  for (int at = 0; at < 5000; at++)
    shapes.push_back(at % 7 ? std::shared_ptr<Shape>(std::make_shared<Square>(at)) : std::make_shared<Circle>());
  double (Shape::*measure)() const = &Shape::area;
  double total = 0;
  for (const auto &shape : shapes) total += (*shape.*measure)();
  std::cout << std::fixed << total << " " << dynamic_cast<Named &>(*shapes[1]).name() << "\n";
}

static void threads() {
  static std::once_flag once;
  static std::atomic<int> finished;
  struct Counted {
    int uses = 0;
    ~Counted() { finished += uses; }
  };
  std::mutex lock;
  long total = 0;
  std::vector<std::thread> workers;
  for (int at = 0; at < 4; at++)
    workers.emplace_back([&] {
      thread_local Counted counted;
      std::call_once(once, [] { static Announcer local("once"); });
      for (int round = 0; round < 5000; round++) {
        std::lock_guard guard(lock);
        total += ++counted.uses;
      }
    });
  for (auto &worker : workers) worker.join();
  auto failing = std::async(std::launch::async, []() -> int { throw std::runtime_error("from a thread"); });
  try {
    failing.get();
  } catch (const std::exception &error) {
    std::cout << error.what() << " " << total << " " << finished << "\n";
  }
}

int main() {
  thread_local Announcer own("main thread");
  containers();
  virtual_calls();
  threads();
}
