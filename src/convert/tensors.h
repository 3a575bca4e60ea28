// Lists the tensors of a converted file.

#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "format/checkpoint.h"
#include "model/model.h"

namespace ridge {

// A tensor of the file to write, as a view of rows of the model's own.
struct SourceTensor {
  std::string role;  // the GGUF name within its layer: "ffn_down.weight"
  std::optional<uint32_t> layer;
  std::optional<uint32_t> expert;
  std::string name;
  std::vector<uint64_t> shape;
  std::vector<Matrix> pieces;  // of one shape, stacked; a vector is one column

  // Where each row or column comes from; empty if they keep their order.
  std::vector<uint32_t> row_order;
  std::vector<uint32_t> column_order;

  WeightType type = WeightType::F32;  // to write

  bool is(std::string_view stem) const { return role == std::string(stem) + ".weight"; }
  bool is_matrix() const;  // as opposed to the small tensors, which are never quantised
  uint64_t rows() const { return pieces.size() * pieces[0].rows; }
  uint32_t columns() const { return pieces[0].columns; }
  size_t row_bytes() const { return Matrix{type, 1, columns()}.row_bytes(); }
  uint64_t bytes() const { return rows() * row_bytes(); }

  // Writes a row in `type`, through two rows of scratch. Returns false if a weight is beyond what that type holds.
  [[nodiscard]] bool write_row(uint64_t row, std::span<float> scratch, std::byte* bytes) const;
};

// The model's tensors in the names, orders and conventions of the container, layer by layer.
std::vector<SourceTensor> source_tensors(const Checkpoint& checkpoint, const Model& model, Container container);

// Whether the embedding serves as the head.
bool is_tied(std::span<const SourceTensor> tensors);

}  // namespace ridge
