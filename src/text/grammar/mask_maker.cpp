#include "text/grammar/mask_maker.h"

#include <thread>

#include "base/error.h"

namespace ridge {

MaskMaker::MaskMaker(std::unique_ptr<Grammar> grammar)
    : grammar_(std::move(grammar)), mask_(grammar_->mask()), passed_over_(grammar_->passed_over()) {}

void MaskMaker::accept(uint32_t token) {
  if (grammar_->accept_if_quick(token)) {
    mask_ = grammar_->mask();
    return;
  }
  std::packaged_task<std::span<const uint32_t>()> work([grammar = grammar_, token] {
    if (!grammar->accept(token)) throw Error("the device drew a token that the grammar forbids");
    return grammar->mask();
  });
  work_ = work.get_future();
  // The work is bounded and owns all that it uses, so a cancelled reply need not wait for it.
  std::thread(std::move(work)).detach();
}

bool MaskMaker::is_ready() const {
  return !work_.valid() || work_.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

std::span<const uint32_t> MaskMaker::mask() {
  if (work_.valid()) {
    mask_ = work_.get();
    passed_over_ = grammar_->passed_over();
  }
  return mask_;
}

}  // namespace ridge
