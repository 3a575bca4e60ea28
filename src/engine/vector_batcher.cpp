#include "engine/vector_batcher.h"

#include <algorithm>
#include <chrono>
#include <numeric>
#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/mapped_file.h"

namespace ridge {
namespace {

constexpr std::chrono::milliseconds kBetweenChecks{50};

}  // namespace

VectorBatcher::VectorBatcher(Engine& engine, VectorBatcherOptions options)
    : program_(engine.store().program),
      capacity_(engine.capacity()),
      vector_(engine.plan().vector),
      has_cache_(engine.plan().state().paged_bytes_per_token > 0),
      options_(std::move(options)),
      pages_(capacity_.pages) {
  std::iota(pages_.begin(), pages_.end(), 0);
  thread_ = FileGroup::start_thread([this] { serve(); });
}

VectorBatcher::~VectorBatcher() {
  close();
  thread_.join();
}

void VectorBatcher::close() {
  const std::scoped_lock lock(mutex_);
  is_closed_ = true;
  changed_.notify_all();
}

bool VectorBatcher::has_failed() const {
  const std::scoped_lock lock(mutex_);
  return failure_ != nullptr;
}

std::vector<float> VectorBatcher::compute(TokenLists inputs, const std::function<bool()>& cancelled) {
  const size_t count = inputs.size();
  const auto call = std::make_shared<Call>(Call{std::move(inputs), std::vector<float>(count * vector_.width)});
  std::unique_lock lock(mutex_);
  if (count > 0) waiting_.push_back(call);
  changed_.notify_all();
  while (call->finished < count) {
    lock.unlock();
    const bool has_left = cancelled();
    lock.lock();
    if (has_left || is_closed_ || failure_) {
      call->is_abandoned = true;
      waiting_.remove(call);
      if (failure_) std::rethrow_exception(failure_);
      throw Interrupted();
    }
    changed_.wait_for(lock, kBetweenChecks, [&] { return call->finished == count || is_closed_ || failure_; });
  }
  return std::move(call->vectors);
}

void VectorBatcher::serve() try {
  for (;;) {
    const std::vector<Item> items = take_batch();
    if (items.empty()) return;
    const bool is_long = items[0].tokens().size() > capacity_.rows;
    const std::vector<float> vectors = is_long ? run_in_pieces(items[0]) : run_together(items);
    const std::scoped_lock lock(mutex_);
    for (size_t i = 0; i < items.size(); ++i) {
      Call& call = *items[i].call;
      if (is_closed_) return;
      std::copy_n(&vectors[i * vector_.width], vector_.width, &call.vectors[items[i].index * vector_.width]);
      ++call.finished;
    }
    changed_.notify_all();
  }
} catch (const std::exception&) {
  {
    const std::scoped_lock lock(mutex_);
    failure_ = std::current_exception();
    changed_.notify_all();
  }
  options_.on_failure();
}

uint32_t VectorBatcher::pages_for(size_t tokens) const { return has_cache_ ? ceil_div(tokens, kPageTokens) : 0; }

// One input from each call in turn, until the next does not fit. That one starts the next batch. Empty once closed.
std::vector<VectorBatcher::Item> VectorBatcher::take_batch() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return is_closed_ || !waiting_.empty(); });
  std::vector<Item> items;
  size_t rows = 0;
  size_t pages = 0;
  while (!is_closed_ && !waiting_.empty() && items.size() < std::min(capacity_.spans, capacity_.outputs)) {
    Call& call = *waiting_.front();
    rows += call.inputs[call.taken].size();
    pages += pages_for(call.inputs[call.taken].size());
    if (!items.empty() && (rows > capacity_.rows || pages > capacity_.pages)) break;
    items.push_back({waiting_.front(), call.taken++});
    waiting_.pop_front();
    if (call.taken < call.inputs.size()) waiting_.push_back(items.back().call);
  }
  return items;
}

std::vector<float> VectorBatcher::run_together(const std::vector<Item>& items) {
  Batch batch;
  std::span<const uint32_t> free_pages = pages_;
  for (const Item& item : items) {
    const auto rows = static_cast<uint32_t>(item.tokens().size());
    const auto first_row = static_cast<uint32_t>(batch.tokens.size());
    const auto slot = static_cast<uint32_t>(batch.spans.size());
    batch.spans.push_back({.rows = rows, .slot = slot, .pages = free_pages.first(pages_for(rows))});
    batch.outputs.push_back({.row = options_.takes_first_row ? first_row : first_row + rows - 1});
    batch.tokens.insert(batch.tokens.end(), item.tokens().begin(), item.tokens().end());
    free_pages = free_pages.subspan(pages_for(rows));
  }
  return run(batch);
}

// A decoder can read an input in several batches. The result means nothing if the call is given up meanwhile.
std::vector<float> VectorBatcher::run_in_pieces(const Item& item) {
  const std::span<const uint32_t> tokens = item.tokens();
  std::vector<float> result(vector_.width);
  for (uint32_t done = 0; done < tokens.size();) {
    if (const std::scoped_lock lock(mutex_); is_closed_ || item.call->is_abandoned) break;
    const uint32_t rows = std::min<size_t>(capacity_.rows, tokens.size() - done);
    const std::vector<float> piece = run({.tokens = {tokens.begin() + done, tokens.begin() + done + rows},
                                          .spans = {{.rows = rows, .position = done, .pages = pages_}},
                                          .outputs = {{.row = options_.takes_first_row ? 0 : rows - 1}}});
    done += rows;
    const float share = options_.takes_mean ? static_cast<float>(rows) / done : 1;
    for (size_t i = 0; i < result.size(); ++i) result[i] = (1 - share) * result[i] + share * piece[i];
    if (options_.takes_first_row) break;
  }
  return result;
}

std::vector<float> VectorBatcher::run(const Batch& batch) {
  program_.run(batch);
  require_unchanged_files();
  std::vector<float> vectors(batch.outputs.size() * vector_.width);
  program_.read(vector_, 0, vectors);
  return vectors;
}

}  // namespace ridge
