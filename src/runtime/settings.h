#pragma once

// How a model is to be loaded. An absent value is left to the runtime.

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/sampler.h"
#include "engine/speculation/settings.h"
#include "format/checkpoint.h"
#include "graph/backend.h"
#include "graph/device_options.h"
#include "model/model.h"

namespace ridge {

inline constexpr uint32_t kLongestContext = 1 << 22;
inline constexpr uint32_t kMostDevices = 16;  // of one model

struct DeviceChoice {
  enum class Api { Auto, Cpu, Vulkan, Hip };
  Api api = Api::Auto;
  std::optional<uint32_t> index;  // among that API's devices
  std::string pci_address;        // once the device has been chosen, if its driver tells

  // Several APIs and drivers may reach one card.
  bool is_same_card(const DeviceChoice& other) const;
};

// As the user writes it: "auto", "cpu", "vulkan" or "hip:0".
std::string device_label(const DeviceChoice& choice);

std::string_view precision_name(Precision precision);

struct DeviceSetup {
  DeviceChoice choice;
  uint32_t threads = 0;     // of the CPU; 0 is one a core
  DeviceSettings settings;  // that the user has forced
  std::optional<uint32_t> submission_milliseconds;
  uint32_t keep_awake_seconds = 1800;
  // These lower the driver's limits.
  uint64_t most_shared_bytes = UINT64_MAX;  // only of Vulkan, since the HIP kernels are compiled beforehand
  uint64_t largest_buffer = UINT64_MAX;
  // What counts as free on a device though other models hold it; only for planning.
  std::function<uint64_t(const DeviceChoice&)> reclaimable_bytes;
  std::vector<uint32_t> group;  // the indices of all the Vulkan GPUs that are open together, if there are several
};

struct NamedDevice {
  DeviceChoice choice;
  std::optional<uint64_t> memory_limit;
};

struct LoadSettings {
  DeviceSetup device;
  std::optional<uint32_t> context;
  std::optional<uint32_t> rows;  // the batch size of prefill
  std::optional<Precision> precision;
  std::optional<uint64_t> memory_limit;
  std::optional<KvMode> kv_mode;
  std::optional<uint32_t> resident_kv;
  std::optional<uint32_t> gpu_layers;
  std::map<std::string, std::string, std::less<>> kernels;  // as LoadOptions::forced_variants
  OffloadOptions offload;
  bool tunes = true;  // or takes the default variants, unchecked
  // The GPUs that share the layers with the first, and their own limits. Without those, each has the first's.
  std::vector<DeviceChoice> more_devices;
  std::vector<std::optional<uint64_t>> more_memory_limits;

  // Throws InputError unless there is one limit, or one for each device.
  std::vector<NamedDevice> named_devices() const;
  void name_devices(std::span<const NamedDevice> named);
};

// The tokens among which a draft head chooses.
struct DraftVocabulary {
  enum class Kind { Frequent, All, English, Cyrillic, Cjk };
  Kind kind = Kind::Frequent;
  std::optional<uint32_t> size;  // of Frequent
};

// What is absent here is automatic, and is left out with a note where it cannot be read or does not fit.
struct DraftSettings {
  std::optional<Speculation> speculation;
  std::shared_ptr<const Checkpoint> head;  // if it is not in the model's own file
  std::optional<DraftVocabulary> vocabulary;
  std::shared_ptr<const Checkpoint> drafter;  // a block drafter
  bool uses_head = true;
  // To try in turn where there is no other head or drafter.
  std::vector<std::filesystem::path> nearby_heads;
  std::vector<std::filesystem::path> nearby_drafters;

  bool needs_head() const { return uses_head && (head || vocabulary); }
};

// Where a model's vision tower is, if not in its own files.
struct TowerSettings {
  bool is_used = true;
  std::filesystem::path file;                 // that the user has named, and which comes before the model's own
  std::vector<std::filesystem::path> nearby;  // to try in turn where there is no other

  bool names_files() const { return !file.empty() || !nearby.empty(); }
};

struct ChatSettings {
  std::optional<std::string> chat_template;  // the source of one to use in place of the model's
  std::optional<bool> thinking;              // for requests that do not say; without it the template decides
  bool raw_only = false;                     // no template is read, so a faulty one does no harm
};

// The sampling values that a user has set.
struct SamplingChoices {
  SamplingDefaults values;
  std::optional<uint32_t> penalty_window;
  std::optional<uint64_t> seed;
};

// Each value comes from `chosen`, else from `mode`, else from the model's file, else from SamplingSettings. A seed that
// is not chosen is random.
SamplingSettings sampling_settings(const Model& model, const SamplingChoices& chosen,
                                   const SamplingDefaults& mode = {});

// The most that a caller should ask for if the user has set no context.
uint32_t longest_context(const Model& model);

// Throws InputError, which starts with `subject`, if the tokens pass the context that is set or, without one, the
// model's trained context.
void require_room(const LoadSettings& settings, const Model& model, std::string_view subject, uint64_t tokens);

}  // namespace ridge
