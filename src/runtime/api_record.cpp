#include "runtime/api_record.h"

#include <algorithm>
#include <sstream>
#include <utility>

#include "base/cache_file.h"
#include "base/error.h"
#include "engine/memory_plan.h"
#include "graph/instruments.h"

namespace ridge {
namespace {

using Api = DeviceChoice::Api;

constexpr std::string_view kHeading = "ridge API record, version 1";
constexpr std::string_view kApiExtension = ".apis";
constexpr size_t kMostApiRecords = 256;
// The two are timed one after the other, so a smaller lead may be the clock's doing.
constexpr double kClearLead = 1.03;

// The sizes and types of the weights, which every command's plan of a model has alike.
std::string describe_work(const Plan& plan, Precision precision) {
  std::string text(precision_name(precision));
  for (const Op& op : plan.trunk()) {
    if (std::holds_alternative<Project>(op) || std::holds_alternative<Mixture>(op)) text += "\n" + op_shape(op);
  }
  return text;
}

std::string to_line(ApiResult result) {
  std::ranges::replace(result.fault, '\n', ' ');
  return format_text("{} {} {}\n", result.prefill_speed, result.decode_speed, result.fault);
}

bool read_result(std::istream& text, ApiResult& result) {
  text >> result.prefill_speed >> result.decode_speed;
  return std::getline(text.ignore(), result.fault) &&
         (!result.fault.empty() || (result.prefill_speed > 0 && result.decode_speed > 0));
}

}  // namespace

Api ApiComparison::winner() const {
  if (!hip.fault.empty()) return Api::Vulkan;
  return !vulkan.fault.empty() || hip.turn_seconds() * kClearLead < vulkan.turn_seconds() ? Api::Hip : Api::Vulkan;
}

std::string describe_build(const DeviceChoice& device) {
  try {
    const DeviceDetails details = ChosenDevice({.choice = device}, Observer().note).open()->instruments()->details();
    return format_text("{}\n{}\n{}\n", details.hardware, details.driver, details.kernels);
  } catch (const Error& error) {
    return error.what();
  }
}

std::filesystem::path api_folder() { return cache_subfolder("apis"); }

ApiRecord::ApiRecord(const Plan& plan, std::optional<Precision> precision, Machine machine)
    : model_(describe_work(plan, precision.value_or(default_precision(plan)))), machine_(std::move(machine)) {}

std::optional<ApiComparison> ApiRecord::read() const {
  const std::optional<Entry> entry = stored();
  return entry && entry->builds == builds_of(entry->card) ? std::optional(entry->comparison) : std::nullopt;
}

bool ApiRecord::write(const ApiComparison& comparison) const {
  const std::optional<DeviceChoice> card = best_vulkan_gpu(machine_.list);
  if (!card || machine_.folder.empty()) return false;
  const bool is_kept = write_cache_file(
      file_for(*card),
      format_text("{}\n{}\n{}{}", kHeading, builds_of(*card), to_line(comparison.vulkan), to_line(comparison.hip)));
  prune_cache_files(machine_.folder, kApiExtension, kMostApiRecords);
  return is_kept;
}

void ApiRecord::forget() const {
  std::error_code ignored;
  if (const std::optional<Entry> entry = stored()) std::filesystem::remove(file_for(entry->card), ignored);
}

DeviceChoice ApiRecord::follow(const DeviceChoice& given) const {
  const std::optional<Entry> entry = given.api == Api::Auto ? stored() : std::nullopt;
  if (!entry || entry->comparison.winner() != Api::Hip || entry->builds != builds_of(entry->card)) return given;
  return through_other_api(entry->card, machine_.list).value_or(given);
}

std::optional<ApiRecord::Entry> ApiRecord::stored() const {
  // Listing the GPUs takes time, and most machines have no record.
  if (std::error_code ignored; !std::filesystem::exists(machine_.folder, ignored)) return {};
  const std::optional<DeviceChoice> card = best_vulkan_gpu(machine_.list);
  if (!card) return {};
  std::istringstream text(read_cache_file(file_for(*card)).value_or(""));
  Entry entry{*card};
  std::string heading;
  const bool is_whole = std::getline(text, heading) && heading == kHeading && std::getline(text, entry.builds) &&
                        read_result(text, entry.comparison.vulkan) && read_result(text, entry.comparison.hip);
  return is_whole ? std::optional(entry) : std::nullopt;
}

// Cards of one name share a record, since `auto` takes whichever has the most free memory.
std::filesystem::path ApiRecord::file_for(const DeviceChoice& card) const {
  return machine_.folder / (fingerprint(machine_.list(Api::Vulkan).at(*card.index).name + model_) += kApiExtension);
}

std::string ApiRecord::builds_of(const DeviceChoice& card) const {
  const std::optional<DeviceChoice> other = through_other_api(card, machine_.list);
  return fingerprint(machine_.build(card) + (other ? machine_.build(*other) : ""));
}

}  // namespace ridge
