#pragma once

// Remembers whether Vulkan or HIP runs a model faster on a card, for `auto` to follow.

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "runtime/devices.h"

namespace ridge {

// An agent's turn, by which prefill is weighed against decode.
inline constexpr uint32_t kTurnPromptTokens = 2048;
inline constexpr uint32_t kTurnReplyTokens = 256;

struct ApiResult {
  std::string fault;         // why it may not be used, if so
  double prefill_speed = 0;  // in tokens a second
  double decode_speed = 0;

  double turn_seconds() const { return kTurnPromptTokens / prefill_speed + kTurnReplyTokens / decode_speed; }
};

struct ApiComparison {
  ApiResult vulkan;
  ApiResult hip;

  // Vulkan, unless HIP works and is clearly better.
  DeviceChoice::Api winner() const;
};

// Names all that a device's speed depends on: its hardware, its driver and Ridge's kernels. Opens the device.
std::string describe_build(const DeviceChoice& device);

std::filesystem::path api_folder();

// For one model, on the card that `auto` takes.
class ApiRecord {
 public:
  struct Machine {
    std::filesystem::path folder = api_folder();
    ListGpus list = list_gpus;
    std::function<std::string(const DeviceChoice&)> build = describe_build;
  };

  ApiRecord(const Plan& plan, std::optional<Precision> precision, Machine machine);

  // Nothing if there is none, or only a damaged or stale one.
  std::optional<ApiComparison> read() const;

  // Returns false if it cannot be kept.
  bool write(const ApiComparison& comparison) const;

  void forget() const;

  // The card through HIP if that has won, and otherwise `given`. HIP is asked only if it has won, and `given` is auto.
  DeviceChoice follow(const DeviceChoice& given) const;

 private:
  struct Entry {
    DeviceChoice card;  // through Vulkan
    ApiComparison comparison;
    std::string builds;
  };

  std::optional<Entry> stored() const;
  std::filesystem::path file_for(const DeviceChoice& card) const;
  std::string builds_of(const DeviceChoice& card) const;

  std::string model_;
  Machine machine_;
};

}  // namespace ridge
