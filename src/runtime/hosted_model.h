#pragma once

// One of a server's models, which is loaded and unloaded any number of times.

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "base/mapped_file.h"
#include "runtime/embedder.h"
#include "runtime/memory_footprint.h"
#include "runtime/model_recipe.h"

namespace ridge {

// What a load may take. By default the model has its devices to itself.
struct Allowance {
  std::vector<NamedDevice> devices;  // if any, they replace the recipe's devices and limits
  bool is_a_share = false;           // of what the model would take alone
  uint32_t needed_context = 0;
};

// The pointers last until the model is unloaded, and any thread may use them. One of them is null.
struct Residence {
  ModelKind kind = ModelKind::Chat;
  ModelCard card;
  MemoryFootprint footprint;
  Generator* generator = nullptr;
  Embedder* embedder = nullptr;

  bool has_failed() const;
};

// Between loads it keeps its conversations and whatever was slow to make, but no file open and nothing on a device. If
// its files change meanwhile, it starts afresh. All its recipes must have the same key, but may reach its file by
// different paths. One thread may use it at a time.
class HostedModel {
 public:
  // What it would take if the models on its devices, which hold `reclaimable` bytes, were gone. Allocates nothing, and
  // throws as `load` does.
  MemoryFootprint measure(const ModelRecipe& recipe, const std::function<uint64_t(const DeviceChoice&)>& reclaimable);

  // Throws InputError, OutOfMemory or Interrupted, and has then taken nothing.
  Residence load(const ModelRecipe& recipe, const Allowance& allowance, const Observer& observer);

  // Ends the open requests, and saves the cache if there is a state folder.
  void close();
  // After `close`: moves the cache to RAM. Returns the bytes for which there was no room.
  uint64_t park();
  void unload();

 private:
  struct Files {
    Checkpoint checkpoint;
    DraftSettings drafts;
  };

  Files open(const ModelRecipe& recipe);
  OpenedModel open_chat(Checkpoint checkpoint, const ModelRecipe& recipe, const MessageSink& note);
  ModelSettings settings_for(const ModelRecipe& recipe, const Allowance& allowance) const;

  FileGroup files_ = FileGroup::make();
  Digest stamp_;  // of the files from which the next three were made
  std::optional<Prompter> prompter_;
  std::optional<MemoryFootprint> alone_;
  std::shared_ptr<KeptState> kept_;
  std::unique_ptr<LoadedModel> chat_;
  std::unique_ptr<Embedder> embedder_;
};

}  // namespace ridge
