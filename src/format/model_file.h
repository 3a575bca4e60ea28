// What the GGUF, safetensors and HFQ readers share.

#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/mapped_file.h"
#include "format/checkpoint.h"

namespace ridge {

// Where a header says that a tensor lies.
struct TensorEntry {
  Tensor tensor;  // without data
  uint64_t offset = 0;
  uint64_t bytes = 0;
};

// A file ends inside its header.
class CutHeaderError : public InputError {
 public:
  using InputError::InputError;
};

// One mapped file of a model, and the checks and refusals that all containers share.
class ModelFile {
 public:
  explicit ModelFile(std::filesystem::path path, Reading reading = Reading::Whole);

  Reading reading() const { return reading_; }
  const std::filesystem::path& path() const { return path_; }
  std::string_view text() const { return mapping_->text(); }
  std::shared_ptr<const void> owner() const { return mapping_; }

  // The container that the first bytes identify.
  std::optional<Container> container() const;
  void expect_json_object() const;

  // The product of a shape, which must have no zero and be far from overflowing.
  uint64_t count_elements(const Tensor& tensor) const;

  // Gives the tensors their data, after checking that they lie apart and within the file.
  void attach_data(std::vector<TensorEntry> entries, uint64_t data_start, std::vector<Tensor>& tensors) const;

  // Says what the file looks like instead of `expected` ("a GGUF file").
  [[noreturn]] void refuse_kind(std::string_view expected) const;
  [[noreturn]] void refuse_damaged(std::string_view detail) const;
  [[noreturn]] void refuse_cut_header() const;

 private:
  std::filesystem::path path_;
  Reading reading_;
  std::shared_ptr<const MappedFile> mapping_;
};

}  // namespace ridge
