#include "convert/convert.h"

#include <algorithm>
#include <array>
#include <atomic>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/mapped_file.h"
#include "base/printable.h"
#include "base/thread_pool.h"
#include "convert/headers.h"

namespace ridge {
namespace {

constexpr uint64_t kWeightsAStep = 4 << 20;

// The architectures whose settings and tensors have entries in this layer's tables.
constexpr auto kWritable =
    std::to_array<std::string_view>({"llama", "mistral3", "qwen2", "qwen3", "qwen3moe", "qwen35", "qwen35moe"});

class DataWriter {
 public:
  DataWriter(NewFile& file, unsigned threads) : file_(file), pool_(threads), scratch_(pool_.size()) {}

  // Calls `done` with the number of weights after each step.
  void write(const SourceTensor& tensor, uint32_t alignment, const std::function<void(uint64_t)>& done) {
    const size_t row_bytes = tensor.row_bytes();
    const uint64_t step = std::max<uint64_t>(kWeightsAStep / tensor.columns(), pool_.size());
    for (std::vector<float>& floats : scratch_) floats.resize(2 * size_t{tensor.columns()});
    for (uint64_t first = 0; first < tensor.rows(); first += step) {
      const uint64_t rows = std::min(step, tensor.rows() - first);
      bytes_.resize(rows * row_bytes);
      std::atomic<bool> sound = true;
      pool_.for_each(rows, [&](size_t row, unsigned thread) {
        auto* place = reinterpret_cast<std::byte*>(&bytes_[row * row_bytes]);
        if (!tensor.write_row(first + row, scratch_[thread], place)) sound = false;
      });
      if (!sound) {
        throw InputError("the weights of {} are not finite, or too large for {}; download the model again",
                         printable(tensor.name), info(tensor.type).name);
      }
      file_.append(bytes_);
      done(rows * tensor.columns());
    }
    file_.append(std::string(round_up(tensor.bytes(), alignment) - tensor.bytes(), '\0'));
  }

 private:
  NewFile& file_;
  ThreadPool pool_;
  std::vector<std::vector<float>> scratch_;  // for each thread
  std::string bytes_;
};

bool rounds_again(const SourceTensor& tensor) {
  const WeightTypeInfo& before = info(tensor.pieces[0].type);
  return before.block_bytes < before.block_weights && before.type != tensor.type && info(tensor.type).block_weights > 1;
}

}  // namespace

Conversion convert_model(const Checkpoint& checkpoint, const Recipe& recipe, NewFile& file, unsigned threads,
                         const ConversionProgress& progress) {
  if (std::error_code ignored; std::filesystem::equivalent(checkpoint.path(), file.path(), ignored)) {
    throw InputError("{} is the model itself; write to another file", printable_path(file.path()));
  }
  const Model model = load_model(checkpoint);
  if (std::ranges::count(kWritable, model.architecture) == 0) {
    throw InputError("convert cannot write {} models; run this one as it is, or use a published GGUF",
                     model.architecture);
  }
  std::vector<SourceTensor> tensors = source_tensors(checkpoint, model, recipe.container);
  const bool tied = is_tied(tensors);
  for (SourceTensor& tensor : tensors) tensor.type = recipe.type_of(tensor, model.layers, tied);

  const bool gguf = recipe.container == Container::Gguf;
  const Header header = gguf ? gguf_header(checkpoint, model, recipe, tensors) : hfq_header(checkpoint, model, tensors);
  Conversion result{.path = file.path(), .recipe = std::string(recipe.name), .bytes = header.bytes.size()};
  uint64_t weights = 0;
  for (const SourceTensor& tensor : tensors) {
    weights += tensor.rows() * tensor.columns();
    result.bytes += round_up(tensor.bytes(), header.alignment);
    result.requantised |= rounds_again(tensor);
    ++result.tensors[std::string(info(tensor.type).name)];
  }
  result.bits_per_weight = 8.0 * (result.bytes - header.bytes.size()) / weights;

  file.require_room(result.bytes);
  file.append(header.bytes);
  DataWriter writer(file, threads);
  double done = 0;
  for (const SourceTensor& tensor : tensors) {
    writer.write(tensor, header.alignment, [&](uint64_t more) { progress(tensor.name, (done += more) / weights); });
  }
  require_unchanged_files();
  file.publish();
  return result;
}

}  // namespace ridge
