#include "engine/task.h"

#include <utility>

#include "base/error.h"

namespace ridge {

std::optional<Output> Task::request() {
  if (job->has_slow_request()) catch_up();
  if (ending || !job->is_ready()) return std::nullopt;
  try {
    return job->request();
  } catch (const std::exception& error) {
    fail(error);
    return std::nullopt;
  }
}

std::optional<std::vector<uint32_t>> Task::advance(const Candidates& candidates,
                                                   const Sampler::ReadLogits& read_logits) {
  catch_up();
  if (ending) return std::nullopt;
  try {
    std::vector<uint32_t> next = job->advance(candidates, read_logits);
    is_behind = true;
    return next;
  } catch (const std::exception& error) {
    fail(error);
    return std::nullopt;
  }
}

void Task::catch_up() {
  if (!std::exchange(is_behind, false)) return;
  try {
    job->catch_up();
  } catch (const std::exception& error) {
    fail(error);
  }
}

void Task::find_images(const Engine& engine) {
  try {
    images = ImageSupply(prompt, engine);
  } catch (const std::exception& error) {
    fail(error);
  }
}

void Task::encode_image(double seconds) {
  try {
    images.encode(sequence->length(), seconds);
  } catch (const DeviceLost&) {
    throw;
  } catch (const std::exception& error) {
    fail(error);
  }
}

void Task::fail(const std::exception& error) {
  report.failure = message_of(error);
  ending = dynamic_cast<const InputError*>(&error) == nullptr ? JobReport::Status::Failed : JobReport::Status::BadInput;
}

}  // namespace ridge
