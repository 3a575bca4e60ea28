// block_rounds MODEL DRAFTER DEVICE [PLACE] < SCRIPT: runs a drafter through the engine for test_block_drafters.py.
// DEVICE is reference, cpu, vulkan or hip, and PLACE is "split", "offload" or "defaults". Each line of the script is
//
//   read TOKEN...         the model reads them
//   verify KEPT TOKEN...  it verifies them, and keeps so many
//   resume TOKEN...       the sequence goes to the prefix cache, and a new one takes what that has of these tokens
//   draft COUNT ANCHOR    prints a line of tokens, a line of confidences, and a line of logits for each draft
//
// `resume` prints how many tokens the cache had.

#include <iostream>
#include <iterator>
#include <limits>
#include <optional>
#include <sstream>
#include <string>

#include "backend/cpu/cpu_backend.h"
#include "backend/cpu/cpu_experts.h"
#include "backend/hip/hip_backend.h"
#include "backend/reference/reference_backend.h"
#include "backend/vulkan/vulkan_backend.h"
#include "base/error.h"
#include "engine/block_drafts.h"
#include "engine/cache/prefix_cache.h"
#include "model/block_drafter.h"
#include "support/driver.h"
#include "support/joined_backend.h"

namespace ridge {
namespace {

void print_block(Engine& engine, Sequence& sequence, uint32_t count, uint32_t anchor) {
  const BlockRequest request{sequence, anchor, {}};
  const std::vector<BlockGuess> guesses = draft_blocks(engine, {&request, 1}, count)[0];
  for (const BlockGuess& guess : guesses) std::cout << guess.token << ' ';
  std::cout << '\n';
  for (const BlockGuess& guess : guesses) std::cout << guess.confidence << ' ';
  std::cout << '\n';
  const BlockDraft& block = engine.plan().block;
  std::vector<float> logits(block.logits.width);
  for (uint32_t draft = 0; draft < count; ++draft) {
    engine.store().program.read(block.logits, block.rows_for(draft), logits);
    for (const float logit : logits) std::cout << logit << ' ';
    std::cout << '\n';
  }
}

void follow_script(Engine& engine) {
  PrefixCache cache(engine, {});
  std::optional<Sequence> sequence(engine.new_sequence());
  for (std::string line, command; std::getline(std::cin, line);) {
    std::istringstream words(line);
    words >> command;
    const std::vector<uint32_t> numbers{std::istream_iterator<uint32_t>(words), {}};
    if (command == "read") {
      engine.step({*sequence, numbers});
    } else if (command == "verify") {
      const Feed feed{*sequence, std::span(numbers).subspan(1), {{}}};
      Engine::Submission submission = engine.submit({&feed, 1}, Pass::Verify);
      submission.wait();
      submission.keep({numbers.data(), 1});
    } else if (command == "resume") {
      cache.store(*sequence);
      engine.step({*sequence, std::vector<uint32_t>(120)});  // which overwrites its rings
      std::optional<Sequence> resumed = cache.resume(numbers, {}, std::numeric_limits<double>::max());
      if (!resumed) throw Error("the cache gave no sequence");
      sequence.emplace(std::move(*resumed));
      std::cout << sequence->length() << '\n';
    } else {
      print_block(engine, *sequence, numbers.at(0), numbers.at(1));
    }
  }
}

std::unique_ptr<Backend> open(const std::string& device) {
  if (device == "reference") return make_reference_backend();
  if (device == "cpu") return make_cpu_backend(1);
  const gpu::BackendOptions options{.make_host_experts = [] { return make_cpu_experts(1); }};
  return device == "hip" ? make_hip_backend(0, {}, options) : make_vulkan_backend(0, {}, options);
}

void run(const std::vector<std::string>& arguments) {
  const Checkpoint target = Checkpoint::open(arguments.at(0));
  const Plan plan = with_block_drafter(load_model(target), target, Checkpoint::open(arguments.at(1)));
  const std::string place = arguments.size() > 3 ? arguments[3] : "";
  LoadOptions options{{.rows = 128, .outputs = 16, .context = 256, .pages = 10, .slots = 4, .verified_rows = 16},
                      Precision::Exact};
  // A software driver runs these many times faster than the kernels for matrix units.
  if (place != "defaults") {
    options.forced_variants = {{"project", "vec_f32_4"}, {"delta", "recurrent"}, {"experts", "vec_f32"}};
    if (arguments.at(2) != "hip") options.forced_variants.emplace("attention", "plain_16");
  }
  if (place == "offload") options.offload.cpu_layers = plan.layers.size();
  const std::unique_ptr<Backend> device = open(arguments.at(2));
  const std::unique_ptr<Backend> host = make_cpu_backend(1);
  const std::unique_ptr<Backend> joined = test::join_backends(*host, *device, place == "split" ? 1 : UINT32_MAX);
  Engine engine(*joined, plan, options);
  follow_script(engine);
}

}  // namespace
}  // namespace ridge

int main(int count, char** arguments) { return ridge::test::run_driver(count, arguments, ridge::run); }
