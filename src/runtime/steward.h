#pragma once

// Loads the models that requests wait for, in the order of their asking, and unloads those that make room or expire.

#include <mutex>
#include <optional>
#include <vector>

#include "runtime/device_sharing.h"
#include "runtime/model_slots.h"

namespace ridge {

struct StewardOptions {
  // The limits are for all the models on a device. That of a single entry holds for any device.
  std::vector<NamedDevice> devices;
  Observer observer;  // its `failed` is called only for an essential model
};

// It holds the slots' lock except while it waits, or works on a model.
class Steward {
 public:
  using Lock = std::unique_lock<std::mutex>;

  Steward(ModelSlots& slots, StewardOptions options) : slots_(slots), options_(std::move(options)) {}

  // Returns once the slots cancel.
  void run();

  // Throws as HostedModel::load does.
  void load(ModelSlot& slot, const Allowance& allowance, Observer observer, Lock& lock);

 private:
  struct DeviceBytes {
    DeviceChoice device;
    uint64_t bytes = 0;
  };
  // What is known of the first model in line.
  struct Survey {
    ModelSlot* slot = nullptr;
    std::vector<DeviceBytes> devices;  // that it would use alone, unless no other model is loaded
    bool needs_whole_device = false;   // its share has proved too small
  };
  struct Move {
    ModelSlot* slot = nullptr;
    Sharing::Fate fate = Sharing::Fate::Stays;  // the worst on any device
    std::vector<DeviceBytes> shares;            // if it stays
  };
  struct Arrangement {
    Allowance allowance;
    std::vector<Move> moves;
  };

  // Each is true if it did something, after which anything may have changed.
  bool unload_expired(Lock& lock);
  bool serve_line(Lock& lock);
  bool hand_out_spare_memory(Lock& lock);
  bool forget_oldest();
  void sleep(Lock& lock);

  void survey(ModelSlot& slot, Lock& lock);
  Arrangement arrange(ModelSlot& slot);
  void arrange_on(const DeviceBytes& room, ModelSlot& slot, Arrangement& arrangement);
  void carry_out(ModelSlot& slot, const Arrangement& arrangement, Lock& lock);
  void refuse(ModelSlot& slot);
  void unload(ModelSlot& slot, std::string_view reason, Lock& lock);
  void limit_memory(ModelSlot& slot, const DeviceBytes& limit, Lock& lock);
  void note_failure(ModelSlot& slot);

  std::vector<ModelSlot*> models_on(const DeviceChoice& device);
  uint64_t reclaimable_bytes(const DeviceChoice& device);
  std::optional<uint64_t> users_limit(const DeviceChoice& device) const;
  uint64_t device_bytes(const DeviceChoice& device, Lock& lock);
  uint64_t spare_bytes(const DeviceChoice& device, Lock& lock);

  ModelSlots& slots_;
  StewardOptions options_;
  std::optional<Survey> survey_;
  uint64_t ram_without_models_ = 0;  // as it was when the CPU last had none
  bool has_spare_memory_ = false;
};

}  // namespace ridge
