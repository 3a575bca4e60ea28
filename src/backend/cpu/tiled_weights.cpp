#include "backend/cpu/tiled_weights.h"

#include <set>

namespace ridge::cpu {

size_t TiledWeights::bytes(const Plan& plan) {
  std::set<Key> counted;
  size_t total = 0;
  for (const Op& op : plan.ops) {
    const auto* project = std::get_if<Project>(&op);
    if (project == nullptr) continue;
    for (const Project::Part& part : project->parts) {
      if (counted.insert(key_of(part.weight)).second) total += TiledMatrix::bytes(part.weight);
    }
  }
  return total;
}

TiledMatrix TiledWeights::repacked(const Matrix& matrix) {
  const auto [found, is_new] = matrices_.try_emplace(key_of(matrix), matrix, unused_, pool_);
  if (is_new) unused_ += TiledMatrix::bytes(matrix);
  return found->second;
}

}  // namespace ridge::cpu
