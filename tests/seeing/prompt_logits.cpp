// prompt_logits MODEL TOWER PLACE KERNELS PLACEHOLDER IMAGE... < LINES: reads prompts for test_seeing_models.py.
// PLACE is cpu, vulkan, hip, split (the CPU has all layers but one) or offload (it has the experts), and KERNELS is
// "plain" or "defaults". Each line is a batch size and then a prompt's tokens, whose placeholders take the images in
// order. It writes every token's logits as raw floats.

#include <algorithm>
#include <fstream>
#include <iostream>
#include <iterator>
#include <sstream>
#include <string>

#include "backend/cpu/cpu_backend.h"
#include "backend/cpu/cpu_experts.h"
#include "backend/hip/hip_backend.h"
#include "backend/vulkan/vulkan_backend.h"
#include "engine/image_supply.h"
#include "image/image_file.h"
#include "model/model.h"
#include "model/towers/tower_run.h"
#include "support/driver.h"
#include "support/joined_backend.h"

namespace ridge {
namespace {

constexpr uint32_t kContext = 512;

// Runs the tower when it is made.
class EncodedFile final : public ImageEncoder {
 public:
  EncodedFile(const std::string& path, const Tower& tower, Program& program) {
    std::ostringstream bytes;
    bytes << std::ifstream(path, std::ios::binary).rdbuf();
    const ImageFile file(bytes.str());
    layout_ = tower.geometry.layout_of(file.size());
    TowerRun run(tower, program, tower.geometry.tiles_of(file.decode()));
    while (!run.advance(1)) continue;
    rows_ = std::make_shared<std::vector<float>>(std::move(run).take_rows());
  }

  const ImageLayout& layout() const { return layout_; }
  Embeddings encode(double /*seconds*/) override { return rows_; }

 private:
  ImageLayout layout_;
  Embeddings rows_;
};

void place_images(Prompt& prompt, uint32_t placeholder, std::span<const std::shared_ptr<EncodedFile>> files) {
  auto next = prompt.tokens.begin();
  for (const auto& file : files) {
    PromptImage image{.encoder = file};
    for (uint32_t tile = 0; tile < file->layout().tiles(); ++tile) {
      const auto first = std::find(next, prompt.tokens.end(), placeholder);
      if (first == prompt.tokens.end()) return;
      next = std::find_if(first, prompt.tokens.end(), [&](uint32_t token) { return token != placeholder; });
      image.runs.push_back({static_cast<uint32_t>(first - prompt.tokens.begin()), static_cast<uint32_t>(next - first),
                            file->layout().token_columns});
    }
    prompt.images.push_back(std::move(image));
  }
}

// A batch grows to hold an image that must be read at once.
void write_logits(Engine& engine, const Prompt& prompt, uint32_t batch_size) {
  ImageSupply images(prompt, engine);
  while (images.is_lacking(0)) images.encode(0, 1);
  Sequence sequence = engine.new_sequence();
  sequence.set_images(images.layout());
  while (sequence.length() < prompt.tokens.size()) {
    const uint32_t first = sequence.length();
    const uint32_t rows =
        images.layout().stop_after(std::min<size_t>(first + batch_size, prompt.tokens.size())) - first;
    Feed feed{sequence, std::span(prompt.tokens).subspan(first, rows), {}, images.embeddings(first, rows)};
    for (uint32_t row = 0; row < rows; ++row) feed.outputs.push_back({row});
    engine.step(feed);
    std::vector<float> logits(size_t{rows} * engine.vocabulary_size());
    engine.read_logits(0, logits);
    std::cout.write(reinterpret_cast<const char*>(logits.data()), std::ssize(std::as_bytes(std::span(logits))));
  }
}

void run(const std::vector<std::string>& arguments) {
  const Model model = load_model(Checkpoint::open(arguments.at(0)));
  const Tower tower = load_tower(Checkpoint::open(arguments.at(1)));
  const std::string& place = arguments.at(2);
  const std::unique_ptr<Backend> host = make_cpu_backend(1);
  const std::unique_ptr<Backend> device =
      place == "cpu"   ? make_cpu_backend(1)
      : place == "hip" ? make_hip_backend(0)
                       : make_vulkan_backend(0, {}, {.make_host_experts = [] { return make_cpu_experts(1); }});
  const std::unique_ptr<Backend> split = test::join_backends(*host, *device, 1);

  LoadOptions options{tower.capacity(), Precision::Exact};
  // A software driver runs these many times faster than the kernels for matrix units.
  const bool is_plain = arguments.at(3) == "plain";
  if (is_plain) options.forced_variants = {{"project", "plain_64x64"}, {"full_attention", "plain_16"}};
  const std::unique_ptr<Program> program = device->load(tower.plan, options);
  std::vector<std::shared_ptr<EncodedFile>> files;
  for (const std::string& path : std::span(arguments).subspan(5))
    files.push_back(std::make_shared<EncodedFile>(path, tower, *program));

  options.capacity = {.rows = kContext, .outputs = kContext, .context = kContext, .pages = kContext / kPageTokens};
  if (is_plain) {
    options.forced_variants = {{"project", "vec_f32_4"},
                               {"experts", "vec_f32"},
                               {"delta", "recurrent"},
                               {"attention", "plain_16"},
                               {"sparse", "plain_16"}};
  }
  if (place == "offload") options.offload.cpu_layers = model.layers;
  Engine engine(place == "split" ? *split : *device, model.plan, options);
  for (std::string line; std::getline(std::cin, line);) {
    std::istringstream numbers(line);
    uint32_t batch_size = 0;
    numbers >> batch_size;
    Prompt prompt{.tokens = {std::istream_iterator<uint32_t>(numbers), std::istream_iterator<uint32_t>()}};
    place_images(prompt, std::stoul(arguments.at(4)), files);
    engine.store().program.poison();
    write_logits(engine, prompt, batch_size);
  }
}

}  // namespace
}  // namespace ridge

int main(int count, char** arguments) { return ridge::test::run_driver(count, arguments, ridge::run); }
