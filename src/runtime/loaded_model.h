#pragma once

// Owns everything that one model needs in order to answer requests.

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>

#include "runtime/cache_space.h"
#include "runtime/generator.h"
#include "runtime/observer.h"
#include "runtime/opened_model.h"
#include "runtime/placement.h"
#include "runtime/settings.h"
#include "runtime/sight.h"

namespace ridge {

// The uses that a model is loaded for. They differ in the room that they take, and not in how a reply is made.

// Nothing is cached, and the context is only as long as the prompt and its reply need.
struct OneReply {
  uint32_t prompt_tokens = 0;
};

// One request at a time, each of which may continue the last.
struct OneChat {};

// What one load of a model leaves for the next one of the same files, with the same settings.
struct KeptState {
  std::optional<GrammarCompiler> grammars;
  std::shared_ptr<RecentPrompts> recent_prompts = std::make_shared<RecentPrompts>();

  // The rest holds only on such a device, and is made anew on another.
  std::string device;
  std::shared_ptr<Spellings> spellings;
  std::optional<StateFolder> folder;
  ParkedCache cache;
  std::optional<DraftStateFormat> drafts;  // of the loads in which the block drafter fits
};

struct ManyClients {
  uint32_t parallel = 8;
  uint32_t queue = 64;  // requests that may wait beyond those
  std::optional<uint64_t> cache_vram;
  uint32_t needed_context = 0;  // comes before speed, if no context is set
  uint32_t image_tokens = 0;    // if not 0, the vision tower keeps this size even at the cost of context
  CacheSpace cache;
  std::shared_ptr<KeptState> kept;  // if the model may be loaded again; only one load may use it at a time
};

struct ModelSettings {
  std::string name;  // for clients
  LoadSettings load;
  DraftSettings drafts;
  SamplingChoices sampling;          // for requests that do not say
  uint32_t max_tokens = UINT32_MAX;  // of any reply
  std::variant<OneChat, OneReply, ManyClients> use;
};

ModelCard model_card(const Placement& placement, const ModelSettings& settings, bool thinks);

// Where a LoadedModel with these arguments would put the model. Allocates nothing on the device.
Placement place_model(const OpenedModel& opened, const ModelSettings& settings, const Observer& observer);

// It keeps no reference to its arguments. Destroying it cancels the open replies, saves the cache if there is a state
// folder, and gives back the device.
class LoadedModel {
 public:
  // Throws InputError, OutOfMemory or Interrupted, and has then taken nothing.
  LoadedModel(OpenedModel opened, const ModelSettings& settings, const Observer& observer);
  LoadedModel(const LoadedModel&) = delete;
  LoadedModel& operator=(const LoadedModel&) = delete;

  Generator& generator() { return *generator_; }
  const Placement& placement() const { return placement_; }

 private:
  void warm_up(const CacheSpace& space, Engine& engine, const Tokenizer& tokenizer, const MessageSink& note);
  void share_among(const ManyClients& clients, GeneratorSettings& settings);

  Placement placement_;
  Checkpoint checkpoint_;
  std::shared_ptr<KeptState> kept_;
  std::optional<Sight> sight_;
  std::optional<Generator> generator_;
};

}  // namespace ridge
