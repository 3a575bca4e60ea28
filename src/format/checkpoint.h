// A model's settings and tensors, whichever file format they come from.

#pragma once

#include <cstddef>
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

#include "format/matrix.h"
#include "format/metadata.h"

namespace ridge {

struct Tensor {
  std::string name;
  std::vector<uint64_t> shape;      // slowest index first, as in PyTorch: a matrix is {rows, columns}
  std::string type_name;            // "Q4_K", "IQ4_XS"...
  std::optional<WeightType> type;   // empty for a type that Ridge cannot compute with
  std::span<const std::byte> data;  // empty if even the type's size is unknown
  std::shared_ptr<const void> owner;
  std::shared_ptr<const std::vector<float>> input_scales;  // AWQ scales; see Matrix
  bool blank = false;  // only the header was read: `data` is zeros and `floats` gives ones, so check no values

  uint64_t elements() const;

  // A view whose columns are the last dimension, and a decoded copy. Both throw InputError if `type` is empty.
  Matrix matrix() const;
  std::vector<float> floats() const;
};

// An HFQ file is a Hugging Face folder in one piece: it has the same settings, tensor names and conventions.
enum class Container { Gguf, Safetensors, Hfq };

// "gguf", "safetensors" or "hfq".
const char* container_name(Container container);

// With `Headers`, a file may end anywhere after its header, and the tensors are blank.
enum class Reading { Whole, Headers };

// A model's files, mapped into memory. Matrices keep their file mapped and so may outlive the checkpoint.
class Checkpoint {
 public:
  // Opens a GGUF (any part of a split one), an HFQ file, a Hugging Face folder, or a safetensors file in such a folder.
  static Checkpoint open(const std::filesystem::path& path);

  // What a container's reader extracts from the files.
  struct Contents {
    Container container = Container::Gguf;
    std::filesystem::path path;
    Metadata metadata;
    std::vector<Tensor> tensors;
    std::vector<std::shared_ptr<const void>> files;            // keeps the metadata's text alive
    std::map<std::string, std::string, std::less<>> sidecars;  // those that an HFQ file holds
  };
  static Contents read(const std::filesystem::path& path, Reading reading);
  explicit Checkpoint(Contents contents);

  Container container() const { return contents_.container; }

  // The file, a split GGUF's first part, or the folder.
  const std::filesystem::path& path() const { return contents_.path; }

  // A GGUF's keys; or the members of config.json, nested ones joined by dots ("text_config.hidden_size"), and those of
  // generation_config.json after "generation." ("generation.eos_token_id"). Null members are absent.
  const Metadata& metadata() const { return contents_.metadata; }

  std::span<const Tensor> tensors() const { return contents_.tensors; }  // sorted by name
  const Tensor* find(std::string_view name) const;                       // or null

  // The text of a file in the folder, such as "tokenizer.json". Empty if there is none, as always for a GGUF.
  std::optional<std::string> sidecar(std::string_view name) const;

 private:
  Contents contents_;
};

}  // namespace ridge
