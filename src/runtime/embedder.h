#pragma once

// Owns everything that an embedding or reranking model needs in order to answer requests.

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "engine/vector_batcher.h"
#include "runtime/loaded_model.h"
#include "runtime/prompt/vector_prompter.h"

namespace ridge {

inline constexpr size_t kMostVectorInputs = 8192;  // of one request

// A text, or the tokens that the model's tokenizer gives for one.
using EmbeddingInput = std::variant<std::string, std::vector<uint32_t>>;

struct VectorOptions {
  bool truncates = false;  // or an input that is too long is refused
  std::function<bool()> cancelled = [] { return false; };
};

struct Vectors {
  std::vector<float> values;  // each input's in turn
  uint64_t tokens = 0;        // that were read
  size_t truncated = 0;       // inputs
};

// Where an Embedder would put the model. These allocate nothing on the device.
std::unique_ptr<Placement> place_vector_model(const Model& model, LoadSettings settings, const Observer& observer);
std::unique_ptr<Placement> plan_embedder(const Checkpoint& checkpoint, const ModelSettings& settings,
                                         const Observer& observer);

// Any number of threads may use it at once. It shares nothing with other models, and keeps no reference to its
// arguments. Destroying it gives back the device and every thread; no call may then be open.
class Embedder {
 public:
  // Uses the settings' name and `load`. Throws InputError, OutOfMemory or Interrupted, and has then taken nothing.
  Embedder(const Checkpoint& checkpoint, const ModelSettings& settings, const Observer& observer);

  ModelKind kind() const { return placement_->model().kind; }
  uint32_t width() const { return placement_->plan().vector.width; }
  const ModelCard& card() const { return card_; }
  const Placement& placement() const { return *placement_; }

  // These throw InputError before any work, Interrupted if they are cancelled, and Error if the device fails.
  // The vectors are as the model pools them, and not of unit length.
  Vectors embed(std::vector<EmbeddingInput> inputs, const VectorOptions& options);
  // One logit for each document: the higher, the more relevant.
  Vectors rank(std::string_view query, const std::vector<std::string>& documents, const VectorOptions& options);

  // The device has, and Observer::failed was called.
  bool has_failed() const { return batcher_.has_failed(); }
  // Makes open and later calls throw Interrupted.
  void close() { batcher_.close(); }

 private:
  std::string_view enough_of(std::string_view text) const;
  std::vector<uint32_t> tokens_of(EmbeddingInput input, size_t index) const;
  bool must_cut(std::string_view what, size_t index, size_t length, const VectorOptions& options) const;
  void compute(TokenLists inputs, const VectorOptions& options, Vectors& vectors);

  std::unique_ptr<VectorPrompter> prompter_;
  std::unique_ptr<Placement> placement_;
  VectorBatcher batcher_;
  ModelCard card_;
};

}  // namespace ridge
