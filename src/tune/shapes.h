#pragma once

// A model's ops as the record knows them.

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tune/contest.h"

namespace ridge {

struct TunedShape {
  Group group;
  std::vector<std::string> variants;  // the eligible ones, in the back end's order
};

// By a key that names all that their choices depend on.
using Shapes = std::map<std::string, TunedShape>;

// Whether most of what the kernels would like beyond their need is there. It changes which variants are fastest.
bool has_spare_memory(Backend& backend, const Plan& plan, LoadOptions options);

Shapes find_shapes(const Backend& backend, const Plan& plan, Precision precision, bool spare_memory);

// Whether the record has choices for the shape that may still be used.
bool covers(const Record& record, const std::string& key, const TunedShape& shape);

// Of those keys, the trunk's projections with the most weights among those that add to their output and among the rest.
std::vector<std::string> leading_projections(const Plan& plan, const Shapes& shapes, std::span<const std::string> keys);

// Of the leading projections, the one that is most like this shape.
const std::string& heat_for(const Plan& plan, const Shapes& shapes, std::span<const std::string> heats,
                            const std::string& key);

// At each width, the variants that did best in the heat, of those that each of the `finals` may use.
Shortlist make_shortlist(const Plan& plan, const Shapes& shapes, const ShapeResult& heat,
                         std::span<const std::string> finals, uint32_t finalists);

// Whether a shape is at some width far slower than its heat, for its weights. Its shortlist then cannot be trusted.
bool has_cliff(const Plan& plan, const Shapes& shapes, const Record& record, const std::string& heat,
               const std::string& key);

// The narrowest prefill chunk that is as fast as any; nothing unless the record covers the whole trunk.
std::optional<uint32_t> best_chunk(const Plan& plan, const Shapes& shapes, const Record& record);

}  // namespace ridge
