#include "backend/vulkan/vulkan_program.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "graph/ngrams.h"

namespace ridge::vulkan {
namespace {

constexpr size_t kMostRecordings = 64;
constexpr uint32_t kNanInF16AndF32 = 0xFFFFFFFF;

}  // namespace

VulkanProgram::VulkanProgram(const Device& device, Pipelines& pipelines, std::unique_ptr<LoweredPlan> lowered,
                             Buffers buffers)
    : device_(device),
      pipelines_(pipelines),
      lowered_(std::move(lowered)),
      context_(lowered_->context()),
      buffers_(std::move(buffers)) {
  if (!context_.experts.offloads()) return;
  LoadOptions options = context_.options;
  options.offload.pinned_bytes -= std::min(options.offload.pinned_bytes, context_.resources.need().host_state);
  offloader_ = std::make_unique<Offloader>(device, context_.experts, buffers_, options);
}

std::vector<Candidates> VulkanProgram::execute(const Batch& batch) { return replay(describe(batch), batch.outputs); }

std::vector<KernelTime> VulkanProgram::run_timed(const Batch& batch) {
  const BatchShape shape = describe(batch);
  if (timed_segments_.empty() || shape != timed_shape_) {
    const Dispatches dispatches = lowered_->step(shape);
    timed_segments_ = record(dispatches, true);
    timed_shape_ = shape;
    timed_kernels_.clear();
    for (const Dispatch& dispatch : dispatches) {
      timed_kernels_.push_back({dispatch.op, std::string(dispatch.variant), std::string(dispatch.pipeline.shader)});
    }
  }
  play(timed_segments_, shape);
  auto kernel = timed_kernels_.begin();
  for (const Segment& segment : timed_segments_) {
    for (const double seconds : segment.commands->seconds()) kernel++->seconds = seconds;
  }
  return timed_kernels_;
}

void VulkanProgram::read(Slice slice, uint32_t first_row, std::span<float> values) {
  if (values.empty()) return;
  const Buffer staging(device_, values.size_bytes(), Placement::Host);
  Commands commands(device_);
  commands.copy(*buffers_[context_.buffer(slice)], staging, rows_to_packed(slice, first_row, values.size()));
  commands.run();
  std::ranges::copy(staging.mapped<float>(), values.begin());
}

void VulkanProgram::write(Slice slice, uint32_t first_row, std::span<const float> values) {
  if (values.empty()) return;
  const Buffer staging(device_, values.size_bytes(), Placement::Host);
  std::ranges::copy(values, staging.mapped<float>().begin());
  std::vector<VkBufferCopy> regions = rows_to_packed(slice, first_row, values.size());
  for (VkBufferCopy& region : regions) std::swap(region.srcOffset, region.dstOffset);
  Commands commands(device_);
  commands.copy(staging, *buffers_[context_.buffer(slice)], regions);
  commands.run();
}

void VulkanProgram::copy_slot(uint32_t from, uint32_t to) { copy_state(StatePart::Slot, from, to); }

void VulkanProgram::copy_page(uint32_t from, uint32_t to) { copy_state(StatePart::Page, from, to); }

size_t VulkanProgram::state_bytes(StatePart part) const {
  size_t total = 0;
  for (const StatePiece& piece : state_pieces(part)) total += piece.bytes;
  return total;
}

void VulkanProgram::read_state(StatePart part, uint32_t index, std::byte* bytes) {
  const std::byte* staged = state_staging();
  Commands commands(device_);
  uint64_t offset = 0;
  for (const StatePiece& piece : state_pieces(part)) {
    const VkBufferCopy region{index * piece.bytes, offset, piece.bytes};
    commands.copy(piece.buffer, *state_staging_, {&region, 1});
    offset += piece.bytes;
  }
  commands.run();
  std::copy_n(staged, offset, bytes);
}

void VulkanProgram::write_state(StatePart part, uint32_t index, const std::byte* bytes) {
  std::copy_n(bytes, state_bytes(part), state_staging());
  Commands commands(device_);
  uint64_t offset = 0;
  for (const StatePiece& piece : state_pieces(part)) {
    const VkBufferCopy region{offset, index * piece.bytes, piece.bytes};
    commands.copy(*state_staging_, piece.buffer, {&region, 1});
    offset += piece.bytes;
  }
  if (part == StatePart::Page) empty_working_sets(commands);
  commands.run();
}

std::optional<OffloadReport> VulkanProgram::offload() const {
  return offloader_ ? std::optional(offloader_->report()) : std::nullopt;
}

void VulkanProgram::poison() {
  Commands commands(device_);
  for (BufferId id = 0; id < buffers_.size(); ++id) {
    if (context_.resources.requests()[id].content != Content::Weights) commands.fill(*buffers_[id], kNanInF16AndF32);
  }
  commands.run();
}

BatchShape VulkanProgram::describe(const Batch& batch) {
  require_room(batch, context_.options.capacity);
  const BatchBuffers& lists = context_.batch;
  uint32_t first_row = 0;
  for (uint32_t index = 0; index < batch.spans.size(); ++index) {
    const Span& span = batch.spans[index];
    const uint32_t end = span.position + span.rows;
    mapped<DeviceSpan>(lists.spans)[index] = {first_row, batch.pass == Pass::Keep ? span.kept : span.rows,
                                              span.position, span.slot};
    std::copy_n(span.pages.begin(), std::min<size_t>(span.pages.size(), ceil_div(end, kPageTokens)),
                &mapped<uint32_t>(lists.pages)[index * lists.table_pages]);
    for (uint32_t row = first_row; row < first_row + span.rows; ++row) {
      mapped<DeviceRow>(lists.rows)[row] = {batch.tokens[row], index};
    }
    first_row += span.rows;
  }
  for (const auto& [op, rows] : context_.lookups) {
    if (batch.pass == Pass::Read || batch.pass == Pass::Verify)
      look_up_ngrams(*op, batch, mapped<float>(rows).data(), op->output.width);
  }
  describe(batch.outputs);
  return shape_of(batch);
}

void VulkanProgram::describe(std::span<const Output> outputs) {
  require_room(outputs, context_.options.capacity);
  const BatchBuffers& lists = context_.batch;
  uint32_t first = 0;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Output& output = outputs[i];
    const auto count = static_cast<uint32_t>(output.adjustments.size());
    const uint32_t mask_words = std::min<size_t>(output.mask.size(), lists.mask_words);
    mapped<DeviceOutput>(lists.outputs)[i] = {output.row,
                                              output.candidates,
                                              output.inverse_temperature,
                                              first,
                                              count,
                                              mask_words,
                                              static_cast<uint32_t>(output.listed.size())};
    if (!output.listed.empty()) std::ranges::copy(output.listed, &mapped<uint32_t>(lists.listed)[i * kMaxListed]);
    std::ranges::copy(output.adjustments, mapped<Adjustment>(lists.adjustments).begin() + first);
    std::copy_n(output.mask.begin(), mask_words, &mapped<uint32_t>(lists.masks)[i * lists.mask_words]);
    first += count;
  }
}

std::vector<Segment> VulkanProgram::record(const Dispatches& dispatches, bool timed) {
  pipelines_.prepare(dispatches);
  std::vector<Segment> segments;
  Dispatches part;
  const auto close_segment = [&] {
    Segment& segment = segments.emplace_back(Segment{std::make_unique<Commands>(device_)});
    segment.commands->dispatch(part, pipelines_, buffers_, timed);
    if (!part.empty() && part[0].turn != Turn::None) {
      segment.turn = part[0].turn;
      segment.layer = context_.experts.index_of(std::get<Mixture>(context_.plan.ops[part[0].op]));
    }
    part.clear();
  };
  for (const Dispatch& dispatch : dispatches) {
    if (dispatch.turn != Turn::None) close_segment();
    part.push_back(dispatch);
    if (dispatch.ends_turn) close_segment();
  }
  close_segment();
  return segments;
}

void VulkanProgram::play(std::span<const Segment> segments, const BatchShape& shape) {
  if (segments.size() == 1) {
    segments[0].commands->run();
  } else {
    offloader_->run(segments, shape);
  }
}

std::vector<Candidates> VulkanProgram::replay(const BatchShape& shape, std::span<const Output> outputs) {
  auto recording = recordings_.find(shape);
  if (recording == recordings_.end()) {
    if (recordings_.size() == kMostRecordings) recordings_.clear();
    recording = recordings_.emplace(shape, record(lowered_->step(shape), false)).first;
  }
  play(recording->second, shape);
  bool outdated = false;
  for (const Segment& segment : recording->second) outdated = segment.commands->review() || outdated;
  if (outdated) recordings_.erase(recording);

  if (!context_.plan.picks()) return {};
  std::vector<Candidates> picked;
  for (const Output& output : outputs) {
    const DeviceCandidates& found = mapped<DeviceCandidates>(context_.batch.candidates)[picked.size()];
    picked.push_back({{found.best.begin(), found.best.begin() + output.candidates}, found.log_sum_exp});
  }
  return picked;
}

std::vector<VkBufferCopy> VulkanProgram::rows_to_packed(Slice slice, uint32_t first_row, size_t values) const {
  const uint64_t stride = context_.plan.buffers[slice.buffer].stride;
  const uint64_t row_bytes = slice.width * sizeof(float);
  std::vector<VkBufferCopy> regions(values / slice.width);
  for (uint64_t row = 0; row < regions.size(); ++row) {
    regions[row] = {((first_row + row) * stride + slice.offset) * sizeof(float), row * row_bytes, row_bytes};
  }
  return regions;
}

std::vector<VulkanProgram::StatePiece> VulkanProgram::state_pieces(StatePart part) const {
  const Capacity& capacity = context_.options.capacity;
  const Content content = part == StatePart::Page ? Content::Pages : Content::Slots;
  const uint32_t count = part == StatePart::Page ? capacity.pages : capacity.slots;
  std::vector<StatePiece> pieces;
  for (BufferId id = 0; id < buffers_.size(); ++id) {
    if (context_.resources.requests()[id].content != content) continue;
    pieces.push_back({*buffers_[id], buffers_[id]->bytes() / count});
  }
  return pieces;
}

std::byte* VulkanProgram::state_staging() {
  if (!state_staging_) {
    const size_t bytes = std::max(state_bytes(StatePart::Page), state_bytes(StatePart::Slot));
    state_staging_ = std::make_unique<Buffer>(device_, bytes, Placement::Host);
  }
  return state_staging_->mapped<std::byte>().data();
}

void VulkanProgram::copy_state(StatePart part, uint32_t from, uint32_t to) {
  if (from == to) return;
  Commands commands(device_);
  for (const StatePiece& piece : state_pieces(part)) {
    const VkBufferCopy region{from * piece.bytes, to * piece.bytes, piece.bytes};
    commands.copy(piece.buffer, piece.buffer, {&region, 1});
  }
  if (part == StatePart::Page) empty_working_sets(commands);
  commands.run();
}

void VulkanProgram::empty_working_sets(Commands& commands) const {
  for (BufferId id = 0; id < buffers_.size(); ++id) {
    if (context_.resources.requests()[id].content == Content::Tags) commands.fill(*buffers_[id], UINT32_MAX);
  }
}

}  // namespace ridge::vulkan
