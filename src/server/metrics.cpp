#include "server/metrics.h"

#include "base/text_format.h"

namespace ridge::server {
namespace {

class Exposition {
 public:
  void family(std::string_view name, std::string_view type, std::string_view help) {
    name_ = name;
    text_ += format_text("# HELP ridge_{0} {1}\n# TYPE ridge_{0} {2}\n", name, help, type);
  }

  void sample(std::string_view suffix, double value) { text_ += format_text("ridge_{}{} {}\n", name_, suffix, value); }

  void single(std::string_view name, std::string_view help, double value) {
    family(name, name.ends_with("_total") ? "counter" : "gauge", help);
    sample("", value);
  }

  const std::string& text() const { return text_; }

 private:
  std::string_view name_;
  std::string text_;
};

}  // namespace

void Metrics::count_response(int status) {
  const std::lock_guard lock(mutex_);
  ++responses_[status];
}

void Metrics::count_first_token(double seconds) {
  const std::lock_guard lock(mutex_);
  for (size_t i = 0; i < kBounds.size(); ++i) first_tokens_within_[i] += seconds <= kBounds[i];
  ++first_tokens_;
  first_token_seconds_ += seconds;
}

std::string Metrics::report(const ModelSet::Status& status) const {
  const WorkCounts& work = status.work;
  Exposition out;
  out.single("models_loaded", "Models that are loaded.", status.models);
  out.single("models_memory_bytes", "Memory that they take on their devices.", status.models_bytes);
  out.single("model_loads_total", "Times that a model was loaded.", status.loads);
  out.single("model_load_failures_total", "Times that a model could not be loaded.", status.failed_loads);
  out.single("requests_running", "Requests that hold a sequence.", work.running);
  out.single("requests_waiting", "Requests that wait for their model, are being tokenized or are in the queue.",
             work.waiting);
  out.single("requests_paused_total", "Times that a request gave way to another.", work.pauses);
  out.single("prompt_tokens_cached_total", "Prompt tokens taken from the cache.", work.cached_tokens);
  out.single("prompt_tokens_computed_total", "Prompt tokens that the model read.", work.computed_tokens);
  out.single("read_ahead_tokens_total", "Tokens read for a turn that had yet to come.", work.read_ahead_tokens);
  out.single("generated_tokens_total", "Tokens drawn.", work.generated_tokens);
  out.single("decode_passes_total", "Passes of the model, counted for each reply that they wrote.", work.drafts.passes);
  out.single("draft_tokens_total", "Drafts that were verified.", work.drafts.drafted());
  out.single("draft_tokens_accepted_total", "Drafts that saved a pass.", work.drafts.accepted());
  out.family("draft_source_tokens_total", "counter", "Drafts that were verified, by their source.");
  for (const DraftSourceInfo& info : kDraftSources)
    out.sample(format_text(R"({{source="{}"}})", info.name), work.drafts.tallies[info.source].drafted);
  out.family("draft_source_accepted_total", "counter", "Drafts that saved a pass, by their source.");
  for (const DraftSourceInfo& info : kDraftSources)
    out.sample(format_text(R"({{source="{}"}})", info.name), work.drafts.tallies[info.source].accepted);
  out.single("draft_seconds_total", "Time spent drafting, as part of writing replies.", work.drafts.draft_seconds);
  out.single("images_encoded_total", "Images that a vision tower read.", work.encoded_images);
  out.single("image_encoding_seconds_total", "Time that the towers took, with loading them.", work.encoding_seconds);
  out.single("prefill_seconds_total", "Time spent reading prompts.", work.prefill_seconds);
  out.single("decode_seconds_total", "Time spent writing replies.", work.decode_seconds);
  out.single("cache_unsaved_bytes", "State that has yet to go to the state folder.", work.cache.unsaved);
  out.family("cache_bytes", "gauge", "State that the cache holds.");
  out.sample(R"({place="device"})", work.cache.device);
  out.sample(R"({place="ram"})", work.cache.ram);
  out.sample(R"({place="disk"})", work.cache.disk);

  const std::lock_guard lock(mutex_);
  out.family("http_responses_total", "counter", "Responses by status.");
  for (const auto& [code, count] : responses_) out.sample(format_text(R"({{status="{}"}})", code), count);
  out.family("first_token_seconds", "histogram", "From entering the queue to the first token.");
  for (size_t i = 0; i < kBounds.size(); ++i) {
    out.sample(format_text(R"(_bucket{{le="{}"}})", kBounds[i]), first_tokens_within_[i]);
  }
  out.sample(R"(_bucket{le="+Inf"})", first_tokens_);
  out.sample("_sum", first_token_seconds_);
  out.sample("_count", first_tokens_);
  return out.text();
}

}  // namespace ridge::server
