#include "backend/gpu/offload/expert_usage.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <sstream>

#include "base/cache_file.h"

namespace ridge::gpu {
namespace {

// Then a line for each layer, with its experts' scores.
constexpr std::string_view kHeading = "ridge expert usage, version 1";
constexpr std::string_view kExtension = ".experts";
constexpr size_t kModelsKept = 32;

constexpr float kHalfLifeTokens = 1024;

// The cache serves decode, so one long prefill must not outweigh the replies around it.
constexpr uint32_t kMostTokensOfABatch = 128;

}  // namespace

ExpertUsage::ExpertUsage(std::span<const Mixture* const> layers, const std::filesystem::path& folder) {
  std::string routers;
  for (const Mixture* op : layers) {
    scores_.emplace_back(op->routed());
    routers.append(reinterpret_cast<const char*>(op->router.data), op->router.row_bytes());
  }
  if (folder.empty()) return;
  path_ = folder / (fingerprint(routers) + std::string(kExtension));
  read();
}

std::vector<uint32_t> ExpertUsage::ranking(size_t layer) const {
  std::vector<uint32_t> experts(scores_[layer].size());
  std::iota(experts.begin(), experts.end(), 0);
  std::ranges::stable_sort(experts, std::greater(), [&](uint32_t expert) { return scores_[layer][expert]; });
  return experts;
}

void ExpertUsage::note(size_t layer, std::span<const uint32_t> tokens, uint32_t rows) {
  const auto counted = static_cast<float>(std::min(rows, kMostTokensOfABatch));
  const float kept = std::exp2(-counted / kHalfLifeTokens);
  for (size_t expert = 0; expert < scores_[layer].size(); ++expert) {
    float& score = scores_[layer][expert];
    score = (score < 1e-6F ? 0 : score * kept) + tokens[expert] * counted / rows;
  }
}

void ExpertUsage::save() const {
  if (path_.empty()) return;
  std::ostringstream text;
  text << kHeading;
  for (const std::vector<float>& layer : scores_) {
    for (size_t expert = 0; expert < layer.size(); ++expert) text << (expert == 0 ? '\n' : ' ') << layer[expert];
  }
  write_cache_file(path_, text.str());
  prune_cache_files(path_.parent_path(), kExtension, kModelsKept);
}

void ExpertUsage::read() {
  std::istringstream text(read_cache_file(path_).value_or(""));
  std::string heading;
  if (!std::getline(text, heading) || heading != kHeading) return;
  std::vector<std::vector<float>> saved = scores_;
  for (std::vector<float>& layer : saved) {
    for (float& score : layer) {
      if (!(text >> score) || score < 0) return;
    }
  }
  scores_ = std::move(saved);
}

}  // namespace ridge::gpu
