#include "backend/gpu/runtime/commands.h"

#include <algorithm>
#include <utility>

namespace ridge::gpu {
namespace {

bool conflicts(const Dispatch& earlier, const Dispatch& later) {
  return std::ranges::any_of(later.bindings, [&](const Binding& b) {
    return std::ranges::any_of(earlier.bindings,
                               [&](const Binding& a) { return a.buffer == b.buffer && (a.written || b.written); });
  });
}

}  // namespace

Commands::Commands(Executor& executor, Dispatches dispatches, const Buffers& buffers, bool timed)
    : pacer_(executor.pacer()),
      dispatches_(std::move(dispatches)),
      pieces_(pacer_.cut(dispatches_)),
      stamped_(timed || pacer_.is_long(dispatches_)),
      recording_(executor.device().queue().record()) {
  executor.device().pipelines().prepare(dispatches_);
  recording_->publish(Consumer::AnyWork);
  if (stamped_) {
    recording_->reserve_stamps(pieces_.size() + 1);
    recording_->stamp();
  }
  record_pieces(buffers, timed);
  recording_->publish(Consumer::Host);
  recording_->finish();
}

bool Commands::review(double seconds) const {
  return stamped_ ? pacer_.review(dispatches_, pieces_, recording_->stamped_seconds())
                  : pacer_.review_untimed(dispatches_, seconds);
}

std::vector<double> Commands::seconds() const {
  const std::vector<double> pieces = recording_->stamped_seconds();
  std::vector<double> seconds(dispatches_.size());
  for (size_t i = 0; i < pieces.size(); ++i) seconds[pieces_[i].dispatch] += pieces[i];
  return seconds;
}

void Commands::record_pieces(const Buffers& buffers, bool one_at_a_time) {
  std::span<const Dispatch> running;  // since the last barrier
  uint32_t job = 0;
  for (const Piece& piece : pieces_) {
    if (piece.job != std::exchange(job, piece.job)) recording_->split();
    const Dispatch& dispatch = dispatches_[piece.dispatch];
    const auto must_end = [&](const Dispatch& earlier) { return one_at_a_time || conflicts(earlier, dispatch); };
    if (std::ranges::any_of(running, must_end)) recording_->barrier(std::exchange(running, {}));
    record_piece(piece, buffers);
    running = {running.empty() ? &dispatch : running.data(), &dispatch + 1};
  }
}

void Commands::record_piece(const Piece& piece, const Buffers& buffers) {
  const Dispatch& dispatch = dispatches_[piece.dispatch];
  recording_->dispatch(dispatch, dispatch.arguments_of_pass({.index = piece.pass, .count = piece.passes}), buffers);
  if (stamped_) recording_->stamp();
}

}  // namespace ridge::gpu
