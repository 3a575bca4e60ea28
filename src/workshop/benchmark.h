#pragma once

// Benchmarks that run as programs of their own: another build of Ridge, or llama-bench.

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "base/process.h"
#include "measure/samples.h"

namespace ridge {

struct Benchmark {
  std::string model;
  std::vector<uint32_t> prompts{512};
  std::vector<uint32_t> generations{128};
  std::vector<uint32_t> depths{0};
  double most_seconds = 3600;  // for one run
};

struct Contender {
  CommandLine runner;  // goes before the program
  std::string program;
  CommandLine flags;
};

// Tokens a second by test: "pp512", "tg128 at 4096". Throws InputError if the program fails or prints something else.
std::map<std::string, double> run_benchmark(const Benchmark& benchmark, const Contender& contender);

// Seconds by row of `ridge profile`; empty if that fails.
std::map<std::string, double> run_profile(const Benchmark& benchmark, const Contender& contender);

struct TestComparison {
  std::string test;
  std::vector<double> first;  // tokens a second, in each round
  std::vector<double> second;

  // The second's speed over the first's, with a 99% interval.
  Ratio ratio() const { return paired_ratio(second, first); }
};

// "faster", "slower" or "no difference"
std::string_view verdict_name(const Ratio& speed);

// "pp512 1.163 (1.120 to 1.201)"
std::string describe(const TestComparison& test);

// The fewest rounds that can give a 99% interval.
inline constexpr uint32_t kFewestRounds = 8;

// Runs two contenders in turns.
class Duel {
 public:
  // Runs each once unrecorded, which tunes it and brings the model into memory.
  Duel(const Benchmark& benchmark, Contender first, Contender second);

  void add_rounds(uint32_t rounds);
  const std::vector<TestComparison>& tests() const { return tests_; }

 private:
  const Benchmark& benchmark_;
  std::vector<Contender> contenders_;
  std::vector<TestComparison> tests_;
};

}  // namespace ridge
