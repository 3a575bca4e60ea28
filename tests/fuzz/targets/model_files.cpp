#include "format/checkpoint.h"
#include "format/fp8.h"
#include "format/matrix_views.h"
#include "fuzz/targets.h"
#include "model/block_drafter.h"
#include "model/model.h"
#include "model/towers/patches.h"
#include "support/scratch_folder.h"
#include "support/small_model.h"
#include "text/template_source.h"
#include "text/tokenizer.h"
#include "text/wordpiece/word_pieces.h"

namespace ridge::fuzz {
namespace {

// Zeros after a header stand for its weights, so seeds are small and mutations fall where they matter.
constexpr uint64_t kWeightBytes = 1 << 18;
constexpr uint64_t kMostDecoded = 2048;

void use_tower(const Tower& tower) {
  for (const PictureSize size : {PictureSize{1, 1}, {640, 480}, {3, 32768}}) {
    const ImageLayout layout = tower.geometry.layout_of(size);
    require(layout.tile_tokens() >= 1 && layout.tile_tokens() <= tower.capacity().outputs, "a tile fits its program");
    require(tower.geometry.texts_around(layout).size() == layout.tiles() + 1, "each tile has its text");
    if (layout.tile_tokens() <= kMostDecoded / tower.inputs.positions.width)
      write_places(tower, layout.tile, [](auto&&...) {});
  }
}

void use(const Checkpoint& checkpoint) {
  for (const auto& [key, value] : checkpoint.metadata().entries()) describe(value);
  for (const Tensor& tensor : checkpoint.tensors()) {
    may_refuse([&] {
      const std::optional<Matrix> widened = fp8_as_f16(checkpoint, tensor);
      if (widened && tensor.elements() <= kMostDecoded) rows_of(*widened, 0, widened->rows);
    });
    if (!tensor.type) continue;
    const WeightTypeInfo& type = info(*tensor.type);
    require(tensor.data.size() / type.block_bytes * type.block_weights >= tensor.elements(), "a tensor has its data");
    if (tensor.elements() <= kMostDecoded) tensor.floats();
  }
  may_refuse([&] { Tokenizer(checkpoint).encode("<s>the 12 théories\n"); });
  may_refuse([&] { find_template(checkpoint, kDefaultTemplate); });
  may_refuse([&] { WordPieces(read_word_pieces(checkpoint)).encode(MarkedText::trusted("[CLS]the 12 théories\n")); });
  if (has_tower(checkpoint)) may_refuse([&] { use_tower(load_tower(checkpoint)); });
  if (is_block_drafter(checkpoint)) {
    static const Model model{.vocabulary_size = test::kSmallVocabulary,
                             .layers = 2,
                             .plan = test::SmallModel::plan(test::SmallModel::Kind::Hybrid)};
    with_block_drafter(model, checkpoint, checkpoint);
  } else {
    load_any_model(checkpoint);
  }
}

void open_bare_and_with_weights(const std::filesystem::path& model, const std::filesystem::path& file) {
  may_refuse([&] { Checkpoint::open(model); });
  std::filesystem::resize_file(file, std::filesystem::file_size(file) + kWeightBytes);
  use(Checkpoint::open(model));
}

void open_file(const char* name, std::string_view input) {
  static const test::ScratchFolder folder;
  folder.write(name, input);
  open_bare_and_with_weights(folder.path / name, folder.path / name);
}

}  // namespace

void gguf(std::string_view input) { open_file("model-00001-of-00002.gguf", input); }

void hfq(std::string_view input) { open_file("model.hfq", input); }

void safetensors(std::string_view input) {
  const auto [config, header, generation, index] = sections<4>(input);
  const test::ScratchFolder folder;
  folder.write("config.json", config);
  if (!generation.empty()) folder.write("generation_config.json", generation);
  if (!index.empty()) folder.write("model.safetensors.index.json", index);
  const uint64_t size = header.size();
  const std::string length(reinterpret_cast<const char*>(&size), header.starts_with('{') ? sizeof size : 0);
  folder.write("a.safetensors", length + std::string(header));
  open_bare_and_with_weights(folder.path, folder.path / "a.safetensors");
}

}  // namespace ridge::fuzz
