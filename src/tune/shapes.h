#pragma once

// Sorts a model's ops into the shapes under which the tuning record stores its choices.

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tune/record.h"
#include "tune/trial.h"

namespace ridge {

inline constexpr uint32_t kSmallestPrefillBatch = 256;

struct TunedShape {
  Group group;
  std::vector<std::string> variants;  // the eligible ones, in the back end's order
};

// By a key that names all that their choices depend on.
using Shapes = std::map<std::string, TunedShape>;
using ShapeKeys = std::vector<std::string>;

bool in_head(const Plan& plan, const TunedShape& shape);

// Whether the load has most of the optional memory that the kernels can use. It changes which variants are fastest.
bool has_spare_memory(Backend& backend, const Plan& plan, LoadOptions options);

Shapes find_shapes(const Backend& backend, const Plan& plan, Precision precision, bool spare_memory);

// Whether the record has choices for the shape that may still be used.
bool covers(const Record& record, const std::string& key, const TunedShape& shape);

// The smallest batch size that prefills as fast as any; nothing unless the record covers all the model's layers.
std::optional<uint32_t> best_prefill_batch(const Plan& plan, const Shapes& shapes, const Record& record);

}  // namespace ridge
