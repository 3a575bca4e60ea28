#include "runtime/device_sharing.h"

#include <algorithm>

namespace ridge {
namespace {

// Takes as much of `wanted` as is left.
uint64_t take(uint64_t& left, uint64_t wanted) {
  const uint64_t taken = std::min(left, wanted);
  left -= taken;
  return taken;
}

// Otherwise a model that fills the device would take turns for ever with one that needs a hundredth of it.
void yield_to_small_models(uint64_t device_bytes, std::span<MemoryWants> models) {
  const auto is_small = [&](const MemoryWants& model) { return model.least <= device_bytes / 4; };
  uint64_t left = device_bytes;
  for (const MemoryWants& model : models) take(left, is_small(model) ? model.least : 0);
  for (MemoryWants& model : models) {
    if (!is_small(model) && model.bare <= left) model.least = std::min(model.least, left);
  }
}

}  // namespace

Sharing share_device(uint64_t device_bytes, MemoryWants newcomer, std::span<const MemoryWants> residents) {
  using enum Sharing::Fate;
  std::vector<MemoryWants> models(residents.begin(), residents.end());
  models.push_back(newcomer);
  yield_to_small_models(device_bytes, models);
  newcomer = models.back();
  models.pop_back();

  // Each gets its least, for as long as that is there.
  uint64_t left = device_bytes;
  Sharing sharing{take(left, newcomer.least)};
  for (const MemoryWants& model : models) {
    sharing.residents.push_back(model.least <= left ? Sharing::Share{Stays, take(left, model.least)}
                                                    : Sharing::Share{Leaves});
  }
  // Next, each is spared a reload.
  uint64_t loads = 1;
  for (size_t i = 0; i < models.size(); ++i) {
    Sharing::Share& share = sharing.residents[i];
    if (share.fate == Leaves) continue;
    if (models[i].firm - share.bytes <= left) {
      share.bytes += take(left, models[i].firm - share.bytes);
    } else {
      share.fate = Shrinks;
      ++loads;
    }
  }
  // The newcomer's context and cache come before the others' speed, but may take only half of the rest.
  sharing.newcomer += take(left, std::min(newcomer.firm - newcomer.least, left / std::max<uint64_t>(loads, 2)));
  if (loads > 1) left /= loads;
  for (size_t i = 0; i < models.size(); ++i) {
    Sharing::Share& share = sharing.residents[i];
    if (share.fate == Stays) share.bytes += take(left, models[i].total - share.bytes);
  }
  if (loads == 1) sharing.newcomer += left;
  return sharing;
}

}  // namespace ridge
