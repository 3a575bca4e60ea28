#include "cli/lab_json.h"

#include "base/resources.h"
#include "base/text_format.h"
#include "cli/json_line.h"
#include "cli/setting_flags.h"
#include "cli/version.h"

namespace ridge {

using namespace json_line;

namespace {

Json to_json(const InstructionCounts& counts) {
  return {{"all", counts.all},       {"wmma", counts.matrix},   {"dot4", counts.dot},
          {"vector", counts.vector}, {"shared", counts.shared}, {"memory", counts.memory}};
}

Json to_json(const ApiResult& result) {
  if (!result.fault.empty()) return {{"fault", result.fault}};
  return {{"fault", nullptr},
          {"prefill_tokens_per_second", result.prefill_speed},
          {"decode_tokens_per_second", result.decode_speed},
          {"turn_seconds", result.turn_seconds()}};
}

Json to_json(const TestComparison& test) {
  const Ratio ratio = test.ratio();
  return {{"test", test.test},
          {"a", test.first},
          {"b", test.second},
          {"ratio", ratio.estimate},
          {"interval", {ratio.interval.low, ratio.interval.high}},
          {"verdict", verdict_name(ratio)}};
}

Json to_json(const DeviceReport& report) {
  Json checks = Json::array();
  for (const auto& [op, variants] : report.checks) {
    for (const auto& [name, fault] : variants)
      checks.push_back({{"op", op}, {"variant", name}, {"fault", fault.empty() ? Json() : Json(fault)}});
  }
  Json speeds = Json::array();
  for (const BenchResult& result : report.speeds) {
    speeds.push_back({{"test", result.test},
                      {"depth", result.depth},
                      {"tokens_per_second", result.tokens_per_second.median},
                      {"gigabytes_per_second", or_null(result.gigabytes_per_second)}});
  }
  return {{"ridge", kVersion},          {"processor", processor_name()},
          {"ram", total_memory()},      {"layers", report.size.layers},
          {"width", report.size.width}, {"weight_bytes", report.weight_bytes},
          {"checks", checks},           {"speeds", speeds}};
}

}  // namespace

void print_json(std::span<const AuditRow> rows, const DeviceInfo& device) {
  Json kernels = Json::array();
  for (const AuditRow& row : rows) {
    const CompiledKernel& kernel = row.compiled;
    Json statistics = Json::object();
    for (const auto& [name, value] : kernel.statistics) statistics[name] = value;
    kernels.push_back({{"op", row.op},
                       {"shape", row.shape},
                       {"variant", kernel.variant},
                       {"default", row.is_default},
                       {"kernel", kernel.kernel},
                       {"width", kernel.rows},
                       {"threads", kernel.threads},
                       {"subgroup", kernel.subgroup == 0 ? Json() : Json(kernel.subgroup)},
                       {"asks_for_matrices", kernel.asks_for_matrices},
                       {"asks_for_dot_products", kernel.asks_for_dot_products},
                       {"error", kernel.error.empty() ? Json() : Json(kernel.error)},
                       {"registers", or_null(row.registers)},
                       {"spills", or_null(row.spills)},
                       {"shared_bytes", or_null(row.shared_bytes)},
                       {"occupancy", or_null(row.occupancy)},
                       {"instructions", or_null(row.instructions)},
                       {"code", row.code ? to_json(row.code->whole) : Json()},
                       {"loop", row.code ? to_json(row.code->loop) : Json()},
                       {"statistics", statistics}});
  }
  print_line({{"version", 1}, {"device", device.name}, {"driver", device.driver}, {"kernels", kernels}});
}

void print_json(const Tuning& tuning) {
  const Record& record = tuning.record;
  Json shapes = Json::array();
  for (const auto& [key, shape] : record.shapes) {
    Json choices = Json::array();
    for (const VariantChoice& choice : shape.ranges()) {
      choices.push_back({{"most_rows", choice.most_rows}, {"variant", choice.variant}});
    }
    Json variants = Json::array();
    for (const VariantResult& variant : shape.variants) {
      Json seconds = Json::object();
      for (const auto& [rows, time] : variant.seconds) seconds[std::to_string(rows)] = time;
      variants.push_back({{"name", variant.name},
                          {"fault", variant.fault.empty() ? Json() : Json(variant.fault)},
                          {"seconds", seconds}});
    }
    shapes.push_back({{"op", shape.op}, {"shape", key}, {"choices", choices}, {"variants", variants}});
  }
  Json report{{"version", 1},
              {"api", record.backend},
              {"device", record.hardware},
              {"driver", record.driver},
              {"prefill", tuning.rows ? Json(*tuning.rows) : Json()},
              {"queue", nullptr},
              {"copy_queue", nullptr}};
  for (const auto& [name, value] : record.device_settings) report[name] = value;
  report["shapes"] = shapes;
  print_line(report);
}

void print_json(const ApiComparison& comparison) {
  print_line(Json{{"version", 1},
                  {"auto", device_label({comparison.winner()})},
                  {"vulkan", to_json(comparison.vulkan)},
                  {"hip", to_json(comparison.hip)}});
}

void print_json(const Diagnosis& diagnosis, const std::optional<DeviceReport>& device_report) {
  Json report{{"version", 1},
              {"device", diagnosis.device.name},
              {"driver", diagnosis.device.driver},
              {"kernels", diagnosis.details.kernels},
              {"free_memory", diagnosis.device.free_memory},
              {"features", Json::object()},
              {"ceilings", nullptr},
              {"clock_ramp", nullptr},
              {"tuned_shapes", diagnosis.tuned_shapes},
              {"agreements", Json::array()},
              {"findings", Json::array()}};
  for (const auto& [name, value] : diagnosis.details.features) report["features"][name] = value;
  for (const ListedGpu& gpu : diagnosis.gpus) {
    Json labels = Json::array();
    for (const DeviceChoice& way : gpu.ways) labels.push_back(device_label(way));
    report["gpus"].push_back({{"name", gpu.name}, {"devices", labels}});
  }
  if (const std::optional<Ceilings>& most = diagnosis.ceilings) {
    report["ceilings"] = {{"bytes_per_second", most->bytes_per_second},
                          {"float_operations_per_second", most->float_operations_per_second},
                          {"int8_operations_per_second", most->int8_operations_per_second},
                          {"dispatch_seconds", most->dispatch_seconds}};
  }
  if (diagnosis.ramp)
    report["clock_ramp"] = {{"seconds", diagnosis.ramp->seconds}, {"slowdown", diagnosis.ramp->slowdown}};
  for (const Agreement& each : diagnosis.agreements) {
    report["agreements"].push_back({{"kv", each.kv_mode},
                                    {"prompt_kl", each.prompt_kl},
                                    {"next_kl", each.next_kl},
                                    {"limit", each.limit},
                                    {"f16_kl", each.f16_kl}});
  }
  for (const Finding& each : diagnosis.findings) {
    report["findings"].push_back({{"id", each.id},
                                  {"what", each.what.text(flag_name)},
                                  {"cost", each.cost.text(flag_name)},
                                  {"remedy", each.remedy.text(flag_name)}});
  }
  if (device_report) report["report"] = to_json(*device_report);
  print_line(report);
}

void print_json(std::span<const TestComparison> tests) {
  Json list = Json::array();
  for (const TestComparison& test : tests) list.push_back(to_json(test));
  print_line(list);
}

void print_json(const Bisection& bisection) {
  Json moved = Json::array();
  for (const MovedRow& row : bisection.moved)
    moved.push_back({{"row", row.name}, {"before", row.before}, {"after", row.after}});
  print_line({{"ends", to_json(bisection.ends)}, {"suspects", bisection.suspects}, {"moved", moved}});
}

std::string trace_json(std::span<const Profile> profiles, const Plan& plan) {
  Json events = Json::array();
  int track = 0;
  for (const Profile& profile : profiles) {
    const std::string step = format_text("{} of {}", profile.is_block ? "block" : "prefill", profile.width);
    const std::string name = format_text("{} at depth {}", profile.width == 1 ? "decode" : step, profile.depth);
    events.push_back({{"ph", "M"}, {"name", "thread_name"}, {"pid", 1}, {"tid", ++track}, {"args", {{"name", name}}}});
    // Whole nanoseconds, so that rounding never makes one kernel overlap the next.
    int64_t start = 0;
    for (const KernelTime& time : profile.timeline) {
      const Op& op = plan.ops[time.op];
      const auto length = static_cast<int64_t>(1e9 * time.seconds);
      events.push_back({{"ph", "X"},
                        {"name", time.kernel},
                        {"cat", op_name(op)},
                        {"pid", 1},
                        {"tid", track},
                        {"ts", start / 1e3},
                        {"dur", length / 1e3},
                        {"args", {{"op", time.op}, {"shape", op_shape(op)}, {"variant", time.variant}}}});
      start += length + 1;
    }
  }
  return Json{{"version", 1}, {"displayTimeUnit", "ns"}, {"traceEvents", events}}.dump() + "\n";
}

}  // namespace ridge
