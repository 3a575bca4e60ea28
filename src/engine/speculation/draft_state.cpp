#include "engine/speculation/draft_state.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <functional>
#include <type_traits>

namespace ridge {
namespace {

constexpr std::array<char, 16> kMagic{"ridge drafter 1"};

struct Trailer {
  uint64_t bytes = 0;
  Digest drafter;
  std::array<char, 16> magic = kMagic;
};
static_assert(std::has_unique_object_representations_v<Trailer>);

// Only a program knows its layout, so the ops that have state, and no matrices, are loaded by themselves.
uint64_t state_bytes(Backend& backend, const Plan& plan, StatePart part, const std::function<bool(uint32_t)>& counts) {
  const Plan stateful = plan.subset([&](uint32_t op) {
    const StateSize size = state_size(plan.ops[op]);
    return counts(op) && size.paged_bytes_per_token + size.recurrent_bytes_per_slot > 0;
  });
  return stateful.ops.empty() ? 0 : backend.load(stateful, {})->state_bytes(part);
}

}  // namespace

DraftStateSize draft_state_size(Backend& backend, const Plan& plan, StatePart part) {
  const auto is_heads = [&](uint32_t op) { return op >= plan.draft.first && op < plan.draft.end; };
  return {state_bytes(backend, plan, part, is_heads),
          state_bytes(backend, plan, part, [&](uint32_t op) { return plan.belongs_to_drafter(op) && !is_heads(op); })};
}

uint64_t DraftStateFormat::trailer_bytes(StatePart part) const { return bytes(part) > 0 ? sizeof(Trailer) : 0; }

std::vector<std::byte> DraftStateFormat::with_trailer(StatePart part, std::span<const std::byte> state) const {
  const Trailer trailer{bytes(part), drafter};
  std::vector<std::byte> marked(state.size() + trailer_bytes(part));
  std::ranges::copy(std::as_bytes(std::span(&trailer, 1)).first(trailer_bytes(part)),
                    std::ranges::copy(state, marked.begin()).out);
  return marked;
}

void DraftStateFormat::adapt(StatePart part, std::vector<std::byte>& saved, size_t size) const {
  const uint64_t ours = bytes(part);
  Trailer theirs{.magic = {}};
  if (saved.size() >= sizeof(theirs)) std::memcpy(&theirs, &saved[saved.size() - sizeof(theirs)], sizeof(theirs));

  std::vector<std::byte> block;
  if (theirs.magic == kMagic && theirs.bytes <= saved.size() - sizeof(theirs)) {
    const auto end = saved.end() - sizeof(theirs), start = end - static_cast<ptrdiff_t>(theirs.bytes);
    if (theirs.drafter == drafter && theirs.bytes == ours) block.assign(start, end);
    saved.erase(start, saved.end());
  }
  saved.resize(size - ours);
  saved.insert(saved.end(), block.begin(), block.end());
  saved.resize(size);
}

}  // namespace ridge
