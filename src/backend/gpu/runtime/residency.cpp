#include "backend/gpu/runtime/residency.h"

#include <utility>

#include "base/amdgpu.h"
#include "base/setting.h"
#include "base/text_format.h"

namespace ridge::gpu {
namespace {

// A card with less than the first to spare is full. Making room leaves the second, since the other program may grow.
constexpr uint64_t kLeastVacancy = uint64_t{128} << 20;
constexpr uint64_t kVacancyAfterYielding = uint64_t{512} << 20;

// So that a program that starts and stops does not make the model follow it each time.
constexpr uint32_t kLooksBeforeRegaining = 6;

}  // namespace

ResidencyWatch::ResidencyWatch(std::function<VramState()> look, MessageSink tell, double interval_seconds)
    : look_(std::move(look)),
      tell_(std::move(tell)),
      interval_(std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(interval_seconds))) {}

void ResidencyWatch::tend(Tenant& tenant, Clock::time_point now) {
  if (now < next_look_) return;
  next_look_ = now + interval_;
  const VramState state = look_();
  if (state.displaced > kHarmlessDisplacement) {
    roomy_looks_ = 0;
    recover(tenant, state);
  } else if (announced_) {
    announce_return();
  } else {
    regain(tenant, state);
  }
}

void ResidencyWatch::recover(Tenant& tenant, VramState state) {
  if (stuck_ && state.displaced <= stuck_->displaced + kHarmlessDisplacement &&
      state.vacant <= stuck_->vacant + kHarmlessDisplacement) {
    return;
  }
  const bool is_full = state.vacant < state.displaced + kLeastVacancy;
  if (!std::exchange(announced_, true)) {
    tell_(format_text("the driver has moved {} of the model out of VRAM, {}; bringing it back",
                      format_bytes(state.displaced),
                      is_full ? "which another program is using" : "while the card slept or was full"));
  }
  const uint64_t given_up_before = given_up_;
  if (is_full) given_up_ = tenant.do_without(given_up_ + state.displaced + kVacancyAfterYielding - state.vacant);
  tenant.move_back();

  state = look_();
  if (state.displaced <= kHarmlessDisplacement) return announce_return();
  if (given_up_ > given_up_before) return;  // the driver may free it late, so the next look tries again
  if (!std::exchange(stuck_, state)) {
    tell_(Message::format(
        "{} of the model cannot return to VRAM, which slows it; close other programs that use the GPU, or start again "
        "with a lower {}",
        format_bytes(state.displaced), Setting::MemoryLimit));
  }
}

void ResidencyWatch::regain(Tenant& tenant, VramState state) {
  const bool roomy = given_up_ > 0 && state.vacant >= given_up_ + kLeastVacancy;
  roomy_looks_ = roomy ? roomy_looks_ + 1 : 0;
  if (roomy_looks_ < kLooksBeforeRegaining) return;
  roomy_looks_ = 0;
  tell_(format_text("VRAM is free again, so {} more is kept for speed", format_bytes(given_up_)));
  given_up_ = tenant.do_without(0);
}

void ResidencyWatch::announce_return() {
  announced_ = false;
  stuck_.reset();
  tell_(given_up_ == 0 ? "the model is back in VRAM"
                       : format_text("the model is back in VRAM, without {} that was kept only for speed",
                                     format_bytes(given_up_)));
}

}  // namespace ridge::gpu
