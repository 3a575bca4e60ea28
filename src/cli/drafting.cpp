#include "cli/drafting.h"

#include "cli/downloads.h"
#include "model/mtp.h"

namespace ridge {
namespace {

DraftVocabulary draft_vocabulary(const std::string& name) {
  using enum DraftVocabulary::Kind;
  if (name == "all") return {All};
  if (name == "frequent") return {Frequent};
  if (name == "en") return {English};
  if (name == "cyrillic") return {Cyrillic};
  if (name == "cjk") return {Cjk};
  return {Frequent, std::stoul(name)};
}

}  // namespace

Checkpoint open_checkpoint(const Options& options) {
  return open_named(options, options.model, Wanted::Model, checked_download(options));
}

LoadSettings load_settings(const Options& options) {
  return {{options.device, options.threads, options.queue_mode, options.copy_mode, options.submission_milliseconds,
           options.keep_awake_seconds},
          options.context,
          options.rows,
          options.precision,
          options.memory_limit,
          options.kv_mode,
          options.resident_kv,
          options.gpu_layers,
          options.kernels,
          options.offload,
          !options.no_tune};
}

SamplingSettings sampling_settings(const Options& options, const Model& model, const SamplingDefaults& mode) {
  return sampling_settings(model, {options.sampling, options.penalty_window, options.seed}, mode);
}

DraftSettings draft_settings(const Options& options, const Checkpoint& checkpoint,
                             std::optional<Speculation> speculation) {
  if (!speculation && !options.speculations.empty()) speculation = options.speculations.back();
  DraftSettings drafts{speculation};
  if (options.draft_vocabulary) drafts.vocabulary = draft_vocabulary(*options.draft_vocabulary);
  if (options.draft_head_file.empty() || (speculation && speculation->drafts == 0)) return drafts;
  DownloadHooks hooks = download_reporter();
  hooks.check_headers = [&](const Checkpoint& head) { load_model(checkpoint, {head, {}}); };
  drafts.head = open_named(options, options.draft_head_file, Wanted::DraftHead, hooks);
  return drafts;
}

Speculation speculation_of(const Options& options) {
  return options.speculations.empty() ? Speculation::automatic() : options.speculations.back();
}

std::string speculation_name(Speculation speculation) {
  if (speculation.drafts == 0) return "off";
  return speculation.adapts ? "auto" : std::to_string(speculation.drafts);
}

}  // namespace ridge
