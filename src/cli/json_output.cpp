#include "cli/json_output.h"

#include "base/text_format.h"
#include "cli/drafting.h"
#include "cli/json_line.h"
#include "graph/kv_modes.h"

namespace ridge {

using namespace json_line;

namespace {

// Prints as 0.95, not as 0.949999988079071.
double shortest(float value) { return std::stod(format_text("{}", value)); }

const char* ending_name(Outcome::Reason reason) {
  using enum Outcome::Reason;
  return reason == Length ? "length" : reason == ContextFull ? "context" : reason == Cancelled ? "cancelled" : "stop";
}

Json to_json(const OffloadTraffic& traffic) {
  return {{"hit_rate", traffic.hit_rate},
          {"cpu_share", traffic.cpu_share},
          {"dropped_share", traffic.dropped_share},
          {"copied_bytes", traffic.copied_bytes},
          {"link_bytes_per_second", traffic.link_bytes_per_second}};
}

Json to_json(const DraftCounts& counts) {
  Json json{{"passes", counts.passes},
            {"verifications", counts.verifications},
            {"drafted", counts.drafted()},
            {"accepted", counts.accepted()},
            {"acceptance", counts.drafted() > 0 ? Json(counts.acceptance()) : Json()},
            {"tokens_per_pass", counts.tokens_per_pass()},
            {"plain_seconds", counts.plain_seconds},
            {"verify_seconds", counts.verify_seconds},
            {"draft_seconds", counts.draft_seconds}};
  for (const DraftSourceInfo& info : kDraftSources) {
    const DraftCounts::Tally tally = counts.tallies[info.source];
    json[std::string(info.name)] = {{"drafted", tally.drafted}, {"accepted", tally.accepted}};
  }
  return json;
}

Json to_json(const BenchResult& result, std::string_view device) {
  Json entry{{"test", result.test},
             {"depth", result.depth},
             {"tokens_per_second", result.tokens_per_second.median},
             {"lowest", result.tokens_per_second.lowest},
             {"highest", result.tokens_per_second.highest},
             {"interval", {result.tokens_per_second.interval.low, result.tokens_per_second.interval.high}},
             {"drifts", result.tokens_per_second.drifts},
             {"two_clusters", result.tokens_per_second.two_clusters},
             {"gigabytes_per_second", or_null(result.gigabytes_per_second)},
             {"device", device}};
  if (result.offload) entry["offload"] = to_json(*result.offload);
  return entry;
}

Json memory_json(const MemoryReport& memory) {
  return {{"weights", memory.weights},
          {"state", memory.kv + memory.recurrent},
          {"scratch", memory.scratch},
          {"kv", memory.kv},
          {"kv_in_ram", memory.host_kv},
          {"experts_in_ram", memory.host_experts},
          {"expert_ram_for_full_speed", memory.experts_need},
          {"vision_tower", memory.tower},
          {"for_speed", memory.for_speed},
          {"headroom", memory.headroom},
          {"allowed", memory.allowed}};
}

}  // namespace

void print_json(const Outcome& outcome, std::string_view reply) {
  const JobReport& report = outcome.report;
  print_line({{"reply", reply},
              {"tokens", outcome.tokens},
              {"ending", ending_name(outcome.reason)},
              {"seed", outcome.seed},
              {"reused_tokens", report.cached_tokens},
              {"read_tokens", outcome.read_tokens},
              {"prefill_seconds", report.prefill_seconds},
              {"decode_steps", outcome.decoded_tokens()},
              {"decode_seconds", report.decode_seconds},
              {"speculation", to_json(report.drafts)}});
}

void print_json(std::span<const BenchResult> results, std::string_view device) {
  Json list = Json::array();
  for (const BenchResult& result : results) list.push_back(to_json(result, device));
  print_line(list);
}

void print_json(std::span<const SpeculationResult> results, std::string_view device) {
  Json list = Json::array();
  for (const SpeculationResult& result : results) {
    const auto add = [&](std::string test, const Summary& speed) -> Json& {
      Json& entry = list.emplace_back(to_json({std::move(test), result.depth, speed}, device));
      entry["spec"] = speculation_name(result.speculation);
      return entry;
    };
    if (result.prompt > 0) add(format_text("pp{}", result.prompt), result.prefill);
    if (result.reply == 0) continue;
    add(format_text("tg{}", result.reply), result.decode)
        .update({{"prompt", result.prompt}, {"speculation", to_json(result.counts)}});
  }
  print_line(list);
}

void print_json(std::span<const Profile> profiles, std::string_view device) {
  Json list = Json::array();
  for (const Profile& profile : profiles) {
    Json kernels = Json::array();
    for (const ProfileRow& row : profile.rows) {
      kernels.push_back({{"op", row.op},
                         {"shape", row.shape},
                         {"variant", row.variant},
                         {"kernel", row.kernel},
                         {"count", row.count},
                         {"seconds", row.seconds},
                         {"gigabytes_per_second", or_null(row.gigabytes_per_second)},
                         {"teraops_per_second", or_null(row.teraops_per_second)},
                         {"share_of_ceiling", or_null(row.share_of_ceiling)}});
    }
    list.push_back({{"width", profile.width},
                    {"block", profile.is_block},
                    {"depth", profile.depth},
                    {"step_seconds", profile.step_seconds},
                    {"kernel_seconds", profile.kernel_seconds},
                    {"device_seconds", or_null(profile.device_seconds)},
                    {"copy_seconds", profile.copy_seconds},
                    {"timestamp_seconds", profile.timestamp_seconds},
                    {"device", device},
                    {"kernels", kernels}});
    if (!profile.offload) continue;
    list.back()["offload"] = to_json(*profile.offload);
    list.back()["cpu_wait_seconds"] = profile.cpu_seconds;
  }
  print_line(list);
}

void print_json(const Evaluation& evaluation) {
  Json object{{"positions", evaluation.positions}, {"perplexity", or_null(evaluation.perplexity)}};
  if (const std::optional<Comparison>& comparison = evaluation.comparison) {
    object["reference_perplexity"] = or_null(comparison->reference_perplexity);
    object["mean_kl"] = comparison->mean_kl;
    object["max_kl"] = comparison->max_kl;
    object["top1_agreement"] = comparison->top1_agreement;
    if (comparison->acceptance) {
      object["likeliest_acceptance"] = comparison->acceptance->likeliest;
      object["sampled_acceptance"] = comparison->acceptance->sampled;
    }
  }
  print_line(object);
}

void print_json(std::span<const uint32_t> tokens) { print_line(std::vector(tokens.begin(), tokens.end())); }

void print_json(const Inspection& found) {
  const Model& model = found.model;
  const SamplingSettings& sampling = found.sampling;
  Json types = Json::object();
  for (const auto& [type, share] : found.types) types[type] = {{"tensors", share.tensors}, {"bytes", share.bytes}};
  Json tower;
  if (const std::optional<OpenedTower>& opened = found.tower) {
    tower = {{"mmproj", opened->file ? Json(opened->path.string()) : Json()},
             {"family", opened->tower.family},
             {"parameters", opened->tower.parameters},
             {"max_tokens", opened->tower.geometry.most_tokens}};
  }
  Json devices = Json::array();
  for (const Inspection::Part& part : found.parts)
    devices.push_back({{"name", part.device}, {"layers", part.layers}, {"memory", memory_json(part.memory)}});
  print_line({{"path", found.checkpoint.path().string()},
              {"format", container_name(found.checkpoint.container())},
              {"architecture", model.architecture},
              {"parameters", model.parameters},
              {"layers", model.layers},
              {"vocabulary", model.vocabulary_size},
              {"trained_context", model.trained_context},
              {"bits_per_weight", model.plan.bits_per_weight()},
              {"types", types},
              {"state_bytes_per_token", found.state.paged_bytes_per_token},
              {"state_bytes_per_sequence", found.state.recurrent_bytes_per_slot},
              {"sampling",
               {{"temperature", shortest(sampling.temperature)},
                {"top_k", sampling.top_k},
                {"top_p", shortest(sampling.top_p)},
                {"min_p", shortest(sampling.min_p)},
                {"repeat_penalty", shortest(sampling.repeat_penalty)},
                {"presence_penalty", shortest(sampling.presence_penalty)},
                {"frequency_penalty", shortest(sampling.frequency_penalty)}}},
              {"vision_tower", tower},
              {"device", found.device},
              {"context", found.load_options.capacity.context},
              {"prefill", found.load_options.capacity.rows},
              {"precision", precision_name(found.load_options.precision)},
              {"kv", info(found.kv_mode).name},
              {"cpu_layers", found.cpu_layers},
              {"memory", memory_json(found.memory)},
              {"devices", devices},
              {"variants", found.variants}});
}

void print_json_listing(const Checkpoint& checkpoint, bool metadata, bool tensors) {
  Json object = Json::object();
  if (metadata) {
    Json& keys = object["metadata"] = Json::object();
    for (const auto& [key, value] : checkpoint.metadata().entries()) {
      keys[key] = std::visit([](const auto& held) { return Json(held); }, value);
    }
  }
  if (tensors) {
    Json& list = object["tensors"] = Json::array();
    for (const Tensor& tensor : checkpoint.tensors()) {
      list.push_back(
          {{"name", tensor.name}, {"type", tensor.type_name}, {"shape", tensor.shape}, {"bytes", tensor.data.size()}});
    }
  }
  print_line(object);
}

void print_json_prompt(std::string_view prompt, std::span<const uint32_t> tokens) {
  Json rendered{{"prompt", prompt}};
  if (!tokens.empty()) rendered["tokens"] = tokens;
  print_line(rendered);
}

}  // namespace ridge
