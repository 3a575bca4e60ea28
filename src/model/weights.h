#pragma once

// Finds a model's tensors under their GGUF or Hugging Face names.

#include <cstdint>
#include <initializer_list>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "format/checkpoint.h"
#include "graph/ops.h"
#include "model/plain_tensors.h"
#include "model/shape.h"

namespace ridge {

// In a GGUF, the table of Flash-Next's n-grams or of Gemma 4's inputs for each layer.
inline constexpr std::string_view kLayerTable = "per_layer_token_embd.weight";

// What both conventions call a tensor within its layer, before any ".weight" or ".bias".
std::span<const Names> tensor_names();

// A checkpoint's tensors by their GGUF names, whichever convention it follows. Every getter checks the shape.
class Weights {
 public:
  // The tensors of one layer, or those outside all layers.
  class Scope {
   public:
    bool contains(std::string_view name) const;
    bool is_blank(std::string_view name) const;   // as Tensor::blank
    bool is_vector(std::string_view stem) const;  // the weight has one extent
    // The slowest extent of a weight, from 1 to `limit`.
    uint32_t rows(std::string_view stem, uint32_t limit) const;
    // The fastest, from 1 to kMaxWidth.
    uint32_t columns(std::string_view stem) const;
    // Lets a weight go unused, if there is one.
    void ignore(std::string_view stem) const;
    // The same for every tensor whose name starts with the stem.
    void ignore_all(std::string_view stem) const;
    Matrix matrix(std::string_view stem, uint32_t rows, uint32_t columns) const;
    // `count` matrices in one tensor, whose whole name this takes, as one matrix of all their rows.
    Matrix stack(std::string_view name, uint32_t count, uint32_t rows, uint32_t columns) const;
    Project::Part part(std::string_view stem, uint32_t rows, uint32_t columns) const;  // with its bias, if it has one
    std::vector<float> floats(std::string_view name, std::initializer_list<uint64_t> shape) const;
    std::vector<int64_t> integers(std::string_view name, uint32_t count) const;
    const Tensor& bytes(std::string_view name, std::initializer_list<uint64_t> shape) const;  // of the type U8

    // Multiplies by `offset` plus the stored weight.
    Norm norm(std::string_view stem, uint32_t size, float offset = 0) const;

   private:
    friend Weights;
    Scope(Weights& weights, std::string prefix) : weights_(weights), prefix_(std::move(prefix)) {}
    std::string stored_name(std::string_view name) const;

    Weights& weights_;
    std::string prefix_;
  };

  Weights(const Checkpoint& checkpoint, const Shape& shape);
  // For a part that the caller has picked out, sorted and given its GGUF names, most of which start with `root`.
  Weights(const Checkpoint& checkpoint, const Shape& shape, std::vector<PlainTensor> tensors, std::string root);
  Weights(const Weights&) = delete;

  // Adds an architecture's own names, which go before those of tensor_names() and must outlast this.
  void add_names(std::span<const Names> names) { own_names_.insert(own_names_.end(), names.begin(), names.end()); }

  // For a folder whose tensors are not named as a decoder's: what all names start with, and what a layer's go on with.
  void set_layout(std::string_view root, std::string_view layers);

  Scope global();
  Scope outside();  // the heads, which a folder keeps beside the root
  Scope layer(uint32_t index);

  // Of the MTP head: its layer, and the tensors named "nextn.".
  Scope draft_layer();
  Scope draft_joint();

  Matrix embedding();
  Matrix output();  // the embedding, if the two are tied

  uint64_t parameters_used() const;

  // A tensor that no op reads is a part of the model that Ridge would leave out, unless it is known to be optional.
  void refuse_unused() const;

 private:
  const PlainTensor* find(std::string_view name) const;  // or null
  const PlainTensor& require(const std::string& name) const;
  const PlainTensor& use(const std::string& name, std::initializer_list<uint64_t> shape);
  bool is_of_draft_layer(std::string_view name) const;

  const Checkpoint& checkpoint_;
  std::vector<PlainTensor> tensors_;
  Shape shape_;
  bool from_gguf_;
  std::string root_;
  std::string layers_;
  std::vector<Names> own_names_;
  std::set<const Tensor*> used_;
  std::set<const Tensor*> ignored_;
};

}  // namespace ridge
