#include "cli/drafting.h"

#include "base/error.h"
#include "cli/console.h"
#include "cli/downloads.h"
#include "engine/speculation/draft_vocabulary.h"
#include "model/mtp.h"

namespace ridge {
namespace {

std::vector<uint32_t> draft_vocabulary(const Options& options, const Checkpoint& checkpoint) {
  const std::string name = options.draft_vocabulary.value_or("frequent");
  if (name == "all") return {};
  if (name == "frequent") return frequent_tokens(kFrequentTokens);
  if (name == "en") return tokens_of(Script::English, Tokenizer(checkpoint));
  if (name == "cyrillic") return tokens_of(Script::Cyrillic, Tokenizer(checkpoint));
  if (name == "cjk") return tokens_of(Script::Cjk, Tokenizer(checkpoint));
  return frequent_tokens(std::stoul(name));
}

Checkpoint open_head(const Options& options, const Checkpoint& checkpoint) {
  DownloadHooks hooks = download_reporter();
  hooks.check_headers = [&](const Checkpoint& head) { load_model(checkpoint, {head, {}}); };
  return open_named(options, options.draft_head_file, Wanted::DraftHead, hooks);
}

Model load_with_head(const Options& options, const Checkpoint& checkpoint) {
  std::optional<Checkpoint> apart;
  if (!options.draft_head_file.empty()) apart.emplace(open_head(options, checkpoint));
  return load_model(checkpoint, {apart ? *apart : checkpoint, draft_vocabulary(options, checkpoint)});
}

}  // namespace

Speculation speculation_of(const Options& options) {
  return options.speculations.empty() ? Speculation::automatic() : options.speculations.back();
}

std::string speculation_name(Speculation speculation) {
  if (speculation.drafts == 0) return "off";
  return speculation.adapts ? "auto" : std::to_string(speculation.drafts);
}

DraftingPlacement::DraftingPlacement(const Options& options, const Checkpoint& checkpoint, const Model& model,
                                     Speculation speculation, Workload workload)
    : model_(model) {
  workload.verified_rows = speculation.rows(workload.sequences);
  const bool is_asked_for = !options.draft_head_file.empty() || options.draft_vocabulary;
  Message obstacle;
  const auto fits = [&](bool is_required, std::string_view what, const auto& place) {
    try {
      place();
      return true;
    } catch (const Error& error) {
      if (is_required) throw;

      obstacle = Message::format("{} is left out: with it, {}", what, error.message().cause());
      with_head_.reset();
      return false;
    }
  };
  const auto with_head = [&] {
    placement_.emplace(options, with_head_.emplace(load_with_head(options, checkpoint)), workload);
  };
  const auto without = [&] { placement_.emplace(options, model, workload); };
  const bool has_head = speculation.drafts > 0 && (is_asked_for || has_draft_head(checkpoint));
  if (has_head && fits(is_asked_for, "the MTP head", with_head)) return;
  if (!fits(!options.speculations.empty() || speculation.drafts == 0, "speculation", without)) {
    workload.verified_rows = 0;
    without();
  }
  if (!obstacle.empty()) note(obstacle);
}

}  // namespace ridge
