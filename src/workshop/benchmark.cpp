#include "workshop/benchmark.h"

#include "base/error.h"
#include "base/printable.h"
#include "base/setting.h"
#include "format/json.h"

namespace ridge {
namespace {

constexpr const char* kRepetitions = "3";

std::string joined(std::span<const uint32_t> numbers) {
  std::string text;
  for (const uint32_t number : numbers) text += format_text("{}{}", text.empty() ? "" : ",", number);
  return text;
}

ProcessResult run(const Benchmark& benchmark, const Contender& contender, const CommandLine& arguments) {
  CommandLine command = contender.runner;
  command.push_back(contender.program);
  command.insert(command.end(), arguments.begin(), arguments.end());
  command.insert(command.end(), {"-p", joined(benchmark.prompts), "-n", joined(benchmark.generations), "-d",
                                 joined(benchmark.depths), "-r", kRepetitions});
  command.insert(command.end(), contender.flags.begin(), contender.flags.end());
  return run_process(command, {.most_seconds = benchmark.most_seconds});
}

// Calls `take` with the prefix of each object of the list that has the member.
void for_each_item(const Metadata& values, const std::string& list, std::string_view member,
                   const std::function<void(const std::string&)>& take) {
  for (size_t i = 0; values.contains(format_text("{}.{}.{}", list, i, member)); ++i)
    take(format_text("{}.{}.", list, i));
}

Metadata parse_list(const std::string& text) {
  Metadata values;
  return flatten_json("{\"list\":" + text + "}", "", values) ? std::move(values) : Metadata();
}

std::string at_depth(std::string test, int64_t depth) {
  return depth == 0 ? std::move(test) : format_text("{} at {}", test, depth);
}

}  // namespace

std::map<std::string, double> run_benchmark(const Benchmark& benchmark, const Contender& contender) {
  const bool peer = std::filesystem::path(contender.program).filename().string().starts_with("llama-bench");
  const ProcessResult result =
      run(benchmark, contender,
          peer ? CommandLine{"-m", benchmark.model, "-o", "json"} : CommandLine{"bench", benchmark.model, "--json"});
  const std::string name = printable(contender.program, 1000);
  if (!result.succeeded()) throw InputError("{} failed ({}); run it alone to see why", name, result.failure());

  const Metadata values = parse_list(result.output);
  std::map<std::string, double> speeds;
  const char* speed = peer ? "avg_ts" : "tokens_per_second";
  for_each_item(values, "list", speed, [&](const std::string& item) {
    const auto integer = [&](const char* member) { return values.integer(item + member).value_or(0); };
    const std::string test = !peer                  ? std::string(values.text(item + "test").value_or(""))
                             : integer("n_gen") > 0 ? format_text("tg{}", integer("n_gen"))
                                                    : format_text("pp{}", integer("n_prompt"));
    const double value = *values.real(item + speed);
    if (value > 0) speeds[at_depth(test, integer(peer ? "n_depth" : "depth"))] = value;
  });
  if (speeds.empty()) throw InputError("{} printed no results; name a build of ridge or of llama-bench", name);
  return speeds;
}

std::map<std::string, double> run_profile(const Benchmark& benchmark, const Contender& contender) {
  const Metadata values = parse_list(run(benchmark, contender, {"profile", benchmark.model, "--json"}).output);
  std::map<std::string, double> rows;
  for_each_item(values, "list", "width", [&](const std::string& step) {
    const std::string phase =
        at_depth(format_text("width {}", *values.integer(step + "width")), values.integer(step + "depth").value_or(0));
    for_each_item(values, step + "kernels", "seconds", [&](const std::string& row) {
      std::string name = phase + ":";
      for (const char* member : {"op", "shape", "kernel"}) {
        if (const std::string_view text = values.text(row + member).value_or(""); !text.empty()) (name += ' ') += text;
      }
      rows[name] += *values.real(row + "seconds");
    });
  });
  return rows;
}

std::string_view verdict_name(const Ratio& speed) {
  if (speed.verdict() == Verdict::Same) return "no difference";
  return speed.verdict() == Verdict::Higher ? "faster" : "slower";
}

std::string describe(const TestComparison& test) {
  const Ratio ratio = test.ratio();
  return format_text("{} {:.3f} ({:.3f} to {:.3f})", test.test, ratio.estimate, ratio.interval.low,
                     ratio.interval.high);
}

Duel::Duel(const Benchmark& benchmark, Contender first, Contender second)
    : benchmark_(benchmark), contenders_{std::move(first), std::move(second)} {
  for (const auto& [test, speed] : run_benchmark(benchmark_, contenders_[0])) tests_.push_back({test});
  run_benchmark(benchmark_, contenders_[1]);
}

void Duel::add_rounds(uint32_t rounds) {
  for (; rounds > 0; --rounds) {
    const size_t round = tests_[0].first.size();
    for (size_t turn = 0; turn < 2; ++turn) {
      const size_t side = turn_in_round(round, turn, 2);
      const std::map<std::string, double> speeds = run_benchmark(benchmark_, contenders_[side]);
      for (TestComparison& test : tests_) {
        if (!speeds.contains(test.test)) {
          throw InputError("only one side ran {}; give {}, {} and {} outside the sides' own flags",
                           printable(test.test), Setting::PromptLengths, Setting::ReplyLengths, Setting::Depths);
        }
        (side == 0 ? test.first : test.second).push_back(speeds.at(test.test));
      }
    }
  }
}

}  // namespace ridge
