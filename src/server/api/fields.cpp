#include "server/api/fields.h"

#include <algorithm>
#include <limits>
#include <set>

#include "base/error.h"
#include "base/setting.h"

namespace ridge::server {
namespace {

constexpr double kEndless = std::numeric_limits<double>::infinity();
constexpr size_t kLongestLogLine = 300;

// Settings that would change the answer, with the numbers that switch them off.
struct Unsupported {
  std::string_view names;
  std::string_view remedy;
  double lowest = kEndless;
  double highest = -kEndless;
};

constexpr std::string_view kOurSamplers = "leave it out, and use temperature, top_k, top_p, min_p and the penalties";
constexpr std::string_view kLeaveOut = "leave it out";

// Of llama.cpp, vLLM, SGLang, Ollama and text-generation-webui.
constexpr Unsupported kUnsupported[] = {
    {"typical_p typical tfs_z tfs", kOurSamplers, 1, kEndless},
    {"mirostat mirostat_mode top_a top_n_sigma xtc_probability dynatemp_range dynamic_temperature dry_multiplier "
     "smoothing_factor epsilon_cutoff eta_cutoff no_repeat_ngram_size use_beam_search",
     kOurSamplers, -kEndless, 0},
    {"adaptive_target", kOurSamplers, -kEndless, -std::numeric_limits<double>::min()},
    {"min_keep", kOurSamplers, 0, 1},
    {"length_penalty guidance_scale", kOurSamplers, 1, 1},
    {"n n_cmpl best_of num_beams", "send one request for each choice", 1, 1},
    {"grammar grammar_lazy grammar_triggers guided_grammar guided_regex guided_choice structured_outputs "
     "structural_tag regex ebnf",
     "give a JSON Schema in 'response_format'"},
    {"stop_token_ids include_stop_str_in_output no_stop_trim", "give strings in 'stop', which the reply leaves out"},
    {"bad_words allowed_token_ids logits_processors custom_logit_processor", "use 'logit_bias'"},
    {"min_tokens n_indent t_max_predict_ms truncate_prompt_tokens n_probs", kLeaveOut, -kEndless, 0},
    {"prompt_logprobs", "score a prompt with `ridge eval`"},
    {"lora lora_path", "merge the adapter into the model"},
    {"documents", "put them in a message"},
    {"echo post_sampling_probs response_fields reasoning_budget_message reasoning_budget_start_tag "
     "reasoning_budget_end_tag reasoning_budget_end_tags",
     kLeaveOut},
};

// They concern a provider's bookkeeping, speed or extra statistics, or tune a sampler that is refused above.
constexpr std::string_view kHarmless =
    "model user metadata client_metadata store service_tier safety_identifier stream_options prompt_cache_key "
    "prompt_cache_options prompt_cache_retention cache_control keep_alive priority request_id "
    "cache_prompt id_slot n_keep n_discard n_cache_reuse t_max_prompt_ms timings_per_token return_progress "
    "return_tokens verbose sse_ping_interval backend_sampling preserved_tokens reasoning_control "
    "speculative.n_max speculative.n_min speculative.p_min speculative.type speculative.ngram_size_n "
    "speculative.ngram_size_m speculative.ngram_min_hits mirostat_tau mirostat_eta xtc_threshold dynatemp_exponent "
    "dry_base dry_allowed_length dry_penalty_last_n dry_sequence_breakers adaptive_decay";

template <typename Visit>
void for_each_word(std::string_view words, Visit visit) {
  for (size_t start = 0; start < words.size();) {
    const size_t end = std::min(words.find(' ', start), words.size());
    visit(words.substr(start, end - start));
    start = end + 1;
  }
}

}  // namespace

void screen_fields(const Json& object, std::initializer_list<std::string_view> known, Request& request) {
  std::set<std::string_view> names;
  const auto add = [&](std::string_view name) { names.insert(name); };
  for (const std::string_view words : known) for_each_word(words, add);
  for_each_word(kHarmless, add);
  if (names.insert("chat_template").second) {
    refuse_field(object, "chat_template", Message::format("start the server with {} FILE", Setting::Template));
  }
  for (const Unsupported& kind : kUnsupported) {
    for_each_word(kind.names, [&](std::string_view name) {
      const Json value = object[name];
      const bool is_off = value.is_number() && value.number() >= kind.lowest && value.number() <= kind.highest;
      if (names.insert(name).second && !is_off) refuse_field(object, name, std::string(kind.remedy));
    });
  }

  std::string unknown;
  for (const auto& [name, value] : object.members()) {
    if (!names.contains(name) && !value.is_null() && unknown.size() < kLongestLogLine) (unknown += ' ') += name;
  }
  if (!unknown.empty()) request.log_lines.push_back("ignored fields that this API does not have:" + unknown);
}

void refuse_field(const Json& object, std::string_view name, const Message& remedy) {
  const Json value = object[name];
  const bool is_empty = (value.is_text() || value.is_list()) && value.str().empty() && value.items().empty();
  if (!value.is_null() && !value.is_false() && !is_empty) throw InputError("'{}' is not supported; {}", name, remedy);
}

}  // namespace ridge::server
