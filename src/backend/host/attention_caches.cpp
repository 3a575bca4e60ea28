#include "backend/host/attention_caches.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "backend/host/host_program.h"
#include "base/arithmetic.h"

namespace ridge {
namespace {

size_t ring_page_bytes(const Op& op) {
  return state_size(op).recurrent_bytes_per_slot / std::get<Attention>(op).ring_pages();
}

std::map<uint32_t, size_t> copy_bytes(const Plan& plan, const Capacity& capacity) {
  std::map<uint32_t, size_t> by_window;
  for (const Op& op : plan.ops) {
    const auto* attention = std::get_if<Attention>(&op);
    if (attention == nullptr || attention->ring_has_room(capacity.rows)) continue;
    const size_t pages = capacity.spans * (attention->ring_pages() + 1) + capacity.rows / kPageTokens;
    by_window[attention->window] = std::max(by_window[attention->window], pages * ring_page_bytes(op));
  }
  return by_window;
}

uint32_t end_page(const Span& span) { return ceil_div(span.position + span.rows, kPageTokens); }

void copy_pages(const Span& span, uint32_t first, uint32_t end, const CacheView& from, const CacheView& to) {
  for (uint32_t page = first; page < end; ++page)
    std::memcpy(to.page(span, page), from.page(span, page), to.page_bytes);
}

}  // namespace

AttentionCaches::AttentionCaches(const Plan& plan, const Capacity& capacity) : plan_(plan) {
  for (const auto& [window, bytes] : copy_bytes(plan, capacity)) copies_.try_emplace(window, bytes);
}

size_t AttentionCaches::bytes(const Plan& plan, const Capacity& capacity) {
  size_t total = 0;
  for (const auto& [window, bytes] : copy_bytes(plan, capacity)) total += bytes;
  return total;
}

void AttentionCaches::run(const Attention& op, Step step, const std::function<void(const Step&)>& attend) const {
  const uint32_t owner = op.lender.value_or(step.op);
  step.cache = !op.has_ring() ? CacheView{step.memory.pages(owner)}
                              : CacheView{step.memory.slots(owner), op.ring_pages(), ring_page_bytes(plan_.ops[owner])};
  if (op.ring_has_room(std::ranges::max(step.spans, {}, &Span::rows).rows)) return attend(step);

  const CacheView ring = step.cache;
  step.cache = {{copies_.at(op.window).data(), ring.page_bytes}, 0, ring.page_bytes};
  std::vector<Span> spans(step.spans.begin(), step.spans.end());
  std::vector<std::vector<uint32_t>> tables;
  uint32_t taken = 0;
  for (Span& span : spans) {
    std::vector<uint32_t>& table = tables.emplace_back(end_page(span));
    const uint32_t first = op.first_visible(span.position) / kPageTokens;
    for (uint32_t page = first; page < table.size(); ++page) table[page] = taken++;
    span.pages = table;
    if (op.appends()) copy_pages(span, first, ceil_div(span.position, kPageTokens), ring, step.cache);
  }
  step.spans = spans;
  attend(step);
  if (!op.appends()) return;
  for (const Span& span : spans) {
    const uint32_t end = end_page(span);
    copy_pages(span, std::max(span.position / kPageTokens, end - std::min(end, ring.ring_pages)), end, step.cache,
               ring);
  }
}

}  // namespace ridge
