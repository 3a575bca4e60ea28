#pragma once

// Owns everything that one model needs in order to answer requests.

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>

#include "runtime/generator.h"
#include "runtime/observer.h"
#include "runtime/opened_model.h"
#include "runtime/placement.h"
#include "runtime/settings.h"

namespace ridge {

// The uses that a model is loaded for. They differ in the room that they take, and not in how a reply is made.

// Nothing is cached, and the context is only as long as the prompt and its reply need.
struct OneReply {
  uint32_t prompt_tokens = 0;
};

// One request at a time, each of which may continue the last.
struct OneChat {};

struct ManyClients {
  uint32_t parallel = 8;
  uint32_t queue = 64;  // requests that may wait beyond those
  std::optional<uint64_t> cache_vram;
  std::optional<uint64_t> cache_ram;
  std::optional<uint64_t> cache_disk;
  std::string state_folder;  // empty keeps nothing on disk
};

struct ModelSettings {
  std::string name;  // for clients
  LoadSettings load;
  DraftSettings drafts;
  SamplingChoices sampling;          // for requests that do not say
  uint32_t max_tokens = UINT32_MAX;  // of any reply
  std::variant<OneChat, OneReply, ManyClients> use;
};

ModelCard model_card(const Checkpoint& checkpoint, const Placement& placement, const ModelSettings& settings,
                     bool thinks);

// It shares nothing with other models, and keeps no reference to its arguments. Destroying it cancels the open replies,
// saves the cache if there is a state folder, and gives back the device and every thread.
class LoadedModel {
 public:
  // Throws InputError, OutOfMemory or Interrupted, and has then taken nothing.
  LoadedModel(OpenedModel opened, const ModelSettings& settings, const Observer& observer);
  LoadedModel(const LoadedModel&) = delete;
  LoadedModel& operator=(const LoadedModel&) = delete;

  Generator& generator() { return *generator_; }
  const Placement& placement() const { return placement_; }

  // What the cache may take beyond the device.
  uint64_t cache_ram_bytes() const { return cache_ram_bytes_; }
  std::optional<uint64_t> cache_disk_bytes() const { return cache_disk_bytes_; }

 private:
  void share_among(const ManyClients& clients, Engine& engine, const MessageSink& note, GeneratorSettings& settings);

  Checkpoint checkpoint_;
  Placement placement_;
  uint64_t cache_ram_bytes_ = 0;
  std::optional<uint64_t> cache_disk_bytes_;
  std::optional<StateFolder> folder_;
  std::optional<Generator> generator_;
};

// It keeps the whole model alive.
std::shared_ptr<Generator> generator_of(const std::shared_ptr<LoadedModel>& model);

}  // namespace ridge
