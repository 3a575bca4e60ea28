// tower_rows TOWER [DEVICE [KERNELS]] < LINES: runs a vision tower for test_towers.py.
// Without a DEVICE, each line is a width and a height. It prints the sizes that such an image takes in turn, and then
// its text in the prompt, with a space for each newline. DEVICE is reference, cpu, vulkan or hip, and KERNELS is
// "defaults" or "fast". Each line is then a number of seconds and the path of an image. It prints how many slices of
// that length the image took, and then its rows.

#include <algorithm>
#include <fstream>
#include <iostream>
#include <sstream>
#include <string>

#include "backend/cpu/cpu_backend.h"
#include "backend/hip/hip_backend.h"
#include "backend/reference/reference_backend.h"
#include "backend/vulkan/vulkan_backend.h"
#include "image/image_file.h"
#include "model/towers/tower_run.h"
#include "support/driver.h"

namespace ridge {
namespace {

void print_layouts(const ImageGeometry& geometry) {
  for (PictureSize size; std::cin >> size.width >> size.height;) {
    const ImageLayout layout = geometry.layout_of(size);
    for (const PictureSize each : layout.resizes) std::cout << each.width << ' ' << each.height << ' ';
    const std::vector<std::string> texts = geometry.texts_around(layout);
    std::string text = texts.front();
    for (const std::string& after : std::span(texts).subspan(1)) {
      for (uint32_t token = 0; token < layout.tile_tokens(); ++token) text += geometry.markers.row;
      text += after;
    }
    std::ranges::replace(text, '\n', ' ');
    std::cout << '\n' << text << '\n';
  }
}

void print_rows(const Tower& tower, Program& program) {
  double seconds = 0;
  for (std::string path; std::getline(std::cin >> seconds >> std::ws, path);) {
    std::ostringstream bytes;
    bytes << std::ifstream(path, std::ios::binary).rdbuf();
    program.poison();
    TowerRun run(tower, program, tower.geometry.tiles_of(ImageFile(bytes.str()).decode()));
    uint32_t slices = 1;
    while (!run.advance(seconds)) ++slices;
    std::cout << slices << '\n';
    for (const float value : std::move(run).take_rows()) std::cout << value << ' ';
    std::cout << '\n';
  }
}

void run(const std::vector<std::string>& arguments) {
  const Tower tower = load_tower(Checkpoint::open(arguments.at(0)));
  if (arguments.size() == 1) {
    print_layouts(tower.geometry);
    return;
  }
  const std::string& device = arguments[1];
  const std::string kernels = arguments.size() > 2 ? arguments[2] : "";
  LoadOptions options{tower.capacity(), kernels == "fast" ? Precision::Fast : Precision::Exact};
  // A software driver runs these many times faster than the kernels for matrix units.
  if (kernels.empty()) options.forced_variants = {{"project", "plain_64x64"}, {"full_attention", "plain_16"}};
  const std::unique_ptr<Backend> backend = device == "reference" ? make_reference_backend()
                                           : device == "cpu"     ? make_cpu_backend(1)
                                           : device == "hip"     ? make_hip_backend(0)
                                                                 : make_vulkan_backend(0, {}, {});
  print_rows(tower, *backend->load(tower.plan, options));
}

}  // namespace
}  // namespace ridge

int main(int count, char** arguments) { return ridge::test::run_driver(count, arguments, ridge::run); }
