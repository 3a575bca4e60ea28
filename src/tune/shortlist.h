#pragma once

// Saves compiling on first use. Only two representative shapes of projection are timed with every variant, and the
// other shapes with a shortlist of those that were fastest there.

#include <map>
#include <set>
#include <string>

#include "tune/shapes.h"

namespace ridge {

// Variants that have passed their check on another shape, with the batch sizes at which to time each.
using Shortlist = std::map<std::string, std::set<uint32_t>>;

// Maps each representative to the other keys that it stands for. One is the projection with the most weights among
// those that add to the residual, and one among the rest. Empty if all the keys belong to the model's head.
std::map<std::string, ShapeKeys> pick_representatives(const Plan& plan, const Shapes& shapes, const ShapeKeys& keys);

// At each batch size, up to `length` of the representative's fastest variants that each of the keys may use.
Shortlist make_shortlist(const Plan& plan, const Shapes& shapes, const ShapeResult& representative,
                         const ShapeKeys& keys, uint32_t length);

// Whether a shape is, at some batch size, far slower than its representative and their sizes explain. Its shortlist
// may then have missed the right variant.
bool is_unexpectedly_slow(const Plan& plan, const Shapes& shapes, const Record& record,
                          const std::string& representative, const std::string& key);

}  // namespace ridge
