// `ridge bench`: the speed of prefill and decode, with or without speculation.

#include <algorithm>
#include <functional>

#include "base/error.h"
#include "base/text_file.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/drafting.h"
#include "cli/flag_groups.h"
#include "cli/json_output.h"
#include "cli/loading.h"
#include "lab/bench.h"
#include "lab/speculation_bench.h"
#include "text/tokenizer.h"

namespace ridge {
namespace {

struct BenchOptions {
  std::string model;
  BenchSettings tests;
  bool has_prompt_lengths = false;
  bool json = false;
  std::vector<Speculation> speculations;
  std::string text_file;
  DraftOptions drafts;
  LoadSettings load;
  SamplingChoices sampling;
};

void declare(Flags& flags, BenchOptions& options) {
  declare_model(flags, options.model).required();
  declare_tests(flags, options.tests).also([&] { options.has_prompt_lengths = true; });
  flags.whole("-r,--repetitions", options.tests.repetitions, 1, 10000, "Timed runs of each test [5]");
  declare_json(flags, options.json);
  flags.heading("Comparing speculative decoding");
  flags.value("--spec", "MODE,...", "Compare auto, off or numbers of draft tokens, decoding after each prompt",
              [&](FlagValue given) {
                for (const Speculation each : parse_speculations(given)) options.speculations.push_back(each);
              });
  flags.path("--text", options.text_file, "Take the prompts from the start of this text [random tokens]");
  declare_drafters(flags, options.drafts);
  declare_load(flags, options.load);
  declare_sampling(flags, options.sampling);
}

// Tests can take minutes, so the columns are fixed and each row is printed when it is known.
void print_row(const TableRow& cells) {
  print(format_text("{:<9}{:>8}{:>12}{:>9}{:>9}{:>22}{}\n", cells[0], cells[1], cells[2], cells[3], cells[4], cells[5],
                    cells[6]));
}

std::string warnings(const Summary& speed) {
  return std::string(speed.drifts ? "  drifts" : "") + (speed.two_clusters ? "  two clusters" : "");
}

void print_result(const BenchResult& result) {
  const Summary& speed = result.tokens_per_second;
  print_row({result.test, std::to_string(result.depth), format_text("{:.1f}", speed.median),
             format_text("{:.1f}%", 100 * speed.spread()),
             result.gigabytes_per_second ? format_text("{:.1f}", *result.gigabytes_per_second) : "-",
             format_text("{:.1f} to {:.1f}", speed.interval.low, speed.interval.high),
             (result.offload ? format_text("  {:.0f}% hits", 100 * result.offload->hit_rate) : "") + warnings(speed)});
}

// Without -p, the whole text becomes the one prompt.
std::vector<uint32_t> read_text(const BenchOptions& options, const Checkpoint& checkpoint, BenchSettings& settings) {
  if (options.text_file.empty()) return {};
  const std::string text = read_text_file(options.text_file);
  const std::string name = text_file_name(options.text_file);
  if (text.empty()) throw InputError("{} is empty; give a text to continue", name);
  std::vector<uint32_t> tokens = Tokenizer(checkpoint).encode(text);
  if (!options.has_prompt_lengths) settings.prompts = {static_cast<uint32_t>(tokens.size())};
  if (std::ranges::max(settings.prompts) > tokens.size()) {
    throw InputError("{} has only {} tokens; lower -p or leave it out", name, tokens.size());
  }
  note_if_not_utf8(text, name);
  return tokens;
}

// The speed, and its ratio to the plain one.
std::string speed_cell(const Summary& speed, const Summary* plain) {
  if (speed.median == 0) return "-";
  return format_text("{:.1f}", speed.median) +
         (plain == nullptr ? "" : format_text(" ({:.2f}x)", speed.median / plain->median));
}

void print_side_by_side(std::vector<SpeculationResult> results) {
  const auto test_of = [](const SpeculationResult& result) {
    return std::tuple(result.depth, result.prompt, result.reply);
  };
  std::ranges::stable_sort(results, {}, test_of);
  std::vector<TableRow> table{
      {"test", "depth", "spec", "prefill tok/s", "decode tok/s", "spread", "accepted", "tokens a pass"}};
  std::string reasons;
  for (const SpeculationResult& result : results) {
    const bool drafts = result.speculation.drafts > 0;
    const auto found = std::ranges::find_if(results, [&](const SpeculationResult& other) {
      return drafts && other.speculation.drafts == 0 && test_of(other) == test_of(result);
    });
    const SpeculationResult* plain = found == results.end() ? nullptr : &*found;
    const std::string test = format_text("pp{}+tg{}", result.prompt, result.reply);
    const DraftCounts& counts = result.counts;
    table.push_back(
        {test, std::to_string(result.depth), speculation_name(result.speculation),
         result.prompt == 0 ? "-" : speed_cell(result.prefill, plain == nullptr ? nullptr : &plain->prefill),
         speed_cell(result.decode, plain == nullptr ? nullptr : &plain->decode),
         format_text("{:.1f}%", 100 * (result.reply > 0 ? result.decode : result.prefill).spread()),
         counts.drafted() == 0 ? "-" : format_text("{:.0f}%", 100 * counts.acceptance()),
         format_text("{:.2f}", counts.tokens_per_pass())});
    if (!drafts) continue;
    reasons += format_text("\n{} at depth {}, --spec {}:\n", test, result.depth, speculation_name(result.speculation));
    for (const std::string& line : explain(result, plain)) reasons += format_text("  {}\n", line);
  }
  print_table(std::move(table), "lrlrrrrr");
  print(reasons);
}

void bench_speculations(const BenchOptions& options, const Subject& subject) {
  ProgressLine progress;
  BenchSettings settings = options.tests;
  settings.show = std::bind_front(&ProgressLine::show, &progress);
  SpeculationTests tests{.speculations = options.speculations,
                         .text = read_text(options, subject.checkpoint, settings)};
  DraftOptions drafts = options.drafts;
  drafts.settings.speculation = std::ranges::max(options.speculations, {}, &Speculation::drafts);
  tests.drafts = open_drafts(drafts, subject.checkpoint);

  const auto [device, results] = compare_speculations(subject, tests, settings, options.sampling);
  options.json ? print_json(results, device) : print_side_by_side(results);
}

void bench_plain(const BenchOptions& options, const Subject& subject) {
  ProgressLine progress;
  BenchSettings settings = options.tests;
  settings.show = std::bind_front(&ProgressLine::show, &progress);
  ModelBench bench(subject, settings);

  std::vector<BenchResult> results;
  if (!options.json) print_row({"test", "depth", "tok/s", "spread", "GB/s", "interval", ""});
  bench.run(options.sampling, [&](const BenchResult& result) {
    progress.erase();
    results.push_back(result);
    if (!options.json) print_result(result);
  });
  note_usage(bench.placement());
  if (options.json) print_json(results, bench.placement().device_name());
}

int run(const BenchOptions& options) {
  const bool is_plain = options.speculations.empty();
  const DraftOptions& drafts = options.drafts;
  if (is_plain &&
      (!options.text_file.empty() || !drafts.drafter.empty() || !drafts.head.empty() || drafts.settings.vocabulary)) {
    throw InputError(
        "--text, --drafter, --mtp and --draft-vocab change nothing in plain decoding; add --spec off,auto");
  }
  require_a_test(options.tests.prompts, options.tests.generations);
  const Checkpoint checkpoint = open_checkpoint(options.model, ModelCheck::Runs);
  const Model model = load_model(checkpoint);
  const Subject subject{checkpoint, model, options.load, console_observer()};
  is_plain ? bench_plain(options, subject) : bench_speculations(options, subject);
  return 0;
}

}  // namespace

Action bench_command(Flags& flags) { return with_options(flags, declare, run); }

}  // namespace ridge
