// The mixes of weight types that conversion offers, such as Q4_K_M.

#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>

#include "convert/tensors.h"
#include "format/checkpoint.h"

namespace ridge {

// A container, and a weight type for each kind of tensor.
struct Recipe {
  std::string_view name;
  Container container;
  WeightType usual;
  WeightType favoured;  // for the matrices most sensitive to rounding, in about half of the layers
  WeightType head;
  WeightType embedding;    // also for a head that is tied to it, unless `head` has more bits
  uint32_t file_type = 0;  // GGUF's number for the recipe

  // Both throw InputError. The second reads it from a name such as model-Q8_0.gguf or model.mq4.
  static Recipe named(std::string_view name);
  static Recipe of_file(const std::filesystem::path& path);

  // Refuses a file name whose extension belongs to the other container.
  void check_file_name(const std::filesystem::path& path) const;

  WeightType type_of(const SourceTensor& tensor, uint32_t layers, bool tied) const;
};

}  // namespace ridge
