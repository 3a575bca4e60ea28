#include "hub/name_matching.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/letter_case.h"
#include "base/printable.h"

namespace ridge::hub {
namespace {

constexpr size_t kMostNearNames = 3;
constexpr size_t kLongestCompared = 256;  // a request's name may be megabytes long

bool skip(std::string_view& name, std::string_view prefix) {
  if (!name.starts_with(prefix)) return false;
  name.remove_prefix(prefix.size());
  return true;
}

// Adding, dropping or changing a letter counts one, and so does swapping two.
size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector cost(from.size() + 1, std::vector<size_t>(to.size() + 1));
  std::iota(cost[0].begin(), cost[0].end(), 0);
  for (size_t i = 1; i <= from.size(); ++i) {
    cost[i][0] = i;
    for (size_t j = 1; j <= to.size(); ++j) {
      const size_t changed = cost[i - 1][j - 1] + (from[i - 1] != to[j - 1] ? 1 : 0);
      const bool swapped = i > 1 && j > 1 && from[i - 1] == to[j - 2] && from[i - 2] == to[j - 1];
      cost[i][j] = std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1, changed});
      if (swapped) cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
    }
  }
  return cost.back().back();
}

// Without the owner, the tag and punctuation: "unsloth/qwen3.5-9b-gguf:q4_k_m" gives "qwen359bgguf".
std::string family_of(std::string_view folded) {
  folded = folded.substr(0, folded.rfind(':'));
  std::string family(folded.substr(folded.rfind('/') + 1));
  std::erase_if(family, [](char c) { return c == '.' || c == '-' || c == '_' || c == ' '; });
  return family;
}

// A few slips of the hand apart, or another size, quantisation or publisher of the same model.
bool is_near(std::string_view wanted, std::string_view name, size_t distance) {
  constexpr size_t kShortestFamily = 3;
  if (distance <= 1 + wanted.size() / 5) return true;
  const std::string ours = family_of(wanted);
  const std::string theirs = family_of(name);
  if (std::min(ours.size(), theirs.size()) < kShortestFamily) return ours == theirs;
  return theirs.find(ours) != std::string::npos || ours.find(theirs) != std::string::npos ||
         edit_distance(ours, theirs) <= ours.size() / 3;
}

}  // namespace

std::string_view without_ollama_host(std::string_view name) {
  if (!skip(name, "registry.ollama.ai/")) skip(name, "ollama.com/");
  skip(name, "library/");
  return name;
}

std::string folded_name(std::string_view name) {
  constexpr std::string_view kDefaultTag = ":latest";
  const std::string lower = lower_case(name);
  std::string_view folded = without_ollama_host(lower);
  if (!skip(folded, "hf.co/")) skip(folded, "huggingface.co/");
  if (folded.ends_with(kDefaultTag)) folded.remove_suffix(kDefaultTag.size());
  return std::string(folded);
}

std::vector<std::string> near_names(std::string_view name, std::span<const std::string> names) {
  const std::string wanted = folded_name(name.substr(0, kLongestCompared));
  std::vector<std::pair<size_t, std::string>> ranked;
  for (const std::string& each : names) {
    const std::string folded = folded_name(each);
    const size_t distance = edit_distance(wanted, folded);
    if (is_near(wanted, folded, distance)) ranked.emplace_back(distance, each);
  }
  std::ranges::sort(ranked);
  std::vector<std::string> near;
  for (size_t i = 0; i < std::min(ranked.size(), kMostNearNames); ++i) near.push_back(std::move(ranked[i].second));
  return near;
}

std::string suggest_names(std::string_view name, std::span<const std::string> names) {
  const std::vector<std::string> near = near_names(name, names);
  if (near.empty()) return "`ridge list` shows the models that are here";
  std::string text = "did you mean ";
  for (size_t i = 0; i < near.size(); ++i)
    text += (i == 0 ? "" : i + 1 == near.size() ? " or " : ", ") + printable(near[i], kLongestCompared);
  return text + '?';
}

}  // namespace ridge::hub
