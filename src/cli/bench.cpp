#include "lab/bench.h"

#include <algorithm>
#include <functional>

#include "base/error.h"
#include "base/text_file.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/drafting.h"
#include "cli/json_output.h"

namespace ridge {
namespace {

BenchSettings settings_from(const Options& options, ProgressLine& progress) {
  BenchSettings settings{.show = std::bind_front(&ProgressLine::show, &progress)};
  if (!options.prompt_lengths.empty()) settings.prompts = options.prompt_lengths;
  if (!options.reply_lengths.empty()) settings.generations = options.reply_lengths;
  if (!options.depths.empty()) settings.depths = options.depths;
  settings.repetitions = options.repetitions.value_or(settings.repetitions);
  if (std::ranges::max(settings.prompts) == 0 && std::ranges::max(settings.generations) == 0) {
    throw InputError("there is nothing to measure; give -p or -n a length above 0");
  }
  return settings;
}

// Tests can take minutes, so the columns are fixed and each row is printed when it is known.
void print_row(const TableRow& cells) {
  print(format_text("{:<9}{:>8}{:>12}{:>9}{:>9}{:>22}{}\n", cells[0], cells[1], cells[2], cells[3], cells[4], cells[5],
                    cells[6]));
}

std::string warnings(const Summary& speed) {
  return std::string(speed.drifts ? "  drifts" : "") + (speed.two_clusters ? "  two clusters" : "");
}

std::vector<uint32_t> read_text(const Options& options, const Checkpoint& checkpoint, BenchSettings& settings) {
  if (options.text_file.empty()) return {};
  const std::string text = read_text_file(options.text_file);
  const std::string name = text_file_name(options.text_file);
  if (text.empty()) throw InputError("{} is empty; give a text to continue", name);
  std::vector<uint32_t> tokens = Tokenizer(checkpoint).encode(text);
  if (options.prompt_lengths.empty()) settings.prompts = {static_cast<uint32_t>(tokens.size())};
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

// Plain decoding has a load of its own, since a draft head takes part in every pass.
int compare_speculations(const Options& options) {
  ProgressLine progress;
  BenchSettings settings = settings_from(options, progress);
  const Checkpoint checkpoint = open_checkpoint(options);
  const Model model = load_model(checkpoint);
  const std::vector<uint32_t> text = read_text(options, checkpoint, settings);
  const Workload workload{.context = {context_with_replies(settings), true}, .snapshots = settings.snapshots()};
  require_room(load_settings(options), model, "the longest test", workload.context.size);
  const SamplingSettings sampling = sampling_settings(options, model);

  std::vector<SpeculationResult> results;
  std::string device;
  for (const bool drafts : {true, false}) {
    std::vector<Speculation> group = options.speculations;
    std::erase_if(group, [&](Speculation speculation) { return (speculation.drafts > 0) != drafts; });
    if (group.empty()) continue;
    Placement placement(checkpoint, model, load_settings(options),
                        draft_settings(options, checkpoint, std::ranges::max(group, {}, &Speculation::drafts)),
                        workload, console_observer());
    Engine& engine = placement.load();
    device = placement.device_name();
    for (const Speculation speculation : group) {
      const std::vector<SpeculationResult> more = bench_speculation(engine, speculation, settings, text, sampling);
      progress.erase();
      results.insert(drafts ? results.end() : results.begin(), more.begin(), more.end());
    }
  }
  options.json ? print_json(results, device) : print_side_by_side(std::move(results));
  return 0;
}

}  // namespace

int bench_command(const Options& options) {
  if (!options.speculations.empty()) return compare_speculations(options);
  if (!options.text_file.empty() || !options.draft_head_file.empty() || options.draft_vocabulary) {
    throw InputError("--text, --mtp and --draft-vocab change nothing in plain decoding; add --spec off,auto");
  }
  ProgressLine progress;
  const BenchSettings settings = settings_from(options, progress);
  const Model model = load_model(open_checkpoint(options));
  require_room(load_settings(options), model, "the longest test", settings.context());
  Placement placement(model, load_settings(options),
                      {.context = {settings.context(), true}, .snapshots = settings.snapshots()}, console_observer());
  Engine& engine = placement.load();

  std::vector<BenchResult> results;
  if (!options.json) print_row({"test", "depth", "tok/s", "spread", "GB/s", "interval", ""});
  bench(engine, settings, sampling_settings(options, model), [&](const BenchResult& result) {
    progress.erase();
    results.push_back(result);
    if (options.json) return;
    print_row(
        {result.test, std::to_string(result.depth), format_text("{:.1f}", result.tokens_per_second.median),
         format_text("{:.1f}%", 100 * result.tokens_per_second.spread()),
         result.gigabytes_per_second ? format_text("{:.1f}", *result.gigabytes_per_second) : "-",
         format_text("{:.1f} to {:.1f}", result.tokens_per_second.interval.low, result.tokens_per_second.interval.high),
         (result.offload ? format_text("  {:.0f}% hits", 100 * result.offload->hit_rate) : "") +
             warnings(result.tokens_per_second)});
  });
  note_usage(placement);
  if (options.json) print_json(results, placement.device_name());
  return 0;
}

}  // namespace ridge
