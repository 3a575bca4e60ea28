#include "runtime/sight.h"

#include <algorithm>
#include <chrono>
#include <exception>
#include <utility>

#include "base/error.h"
#include "base/mapped_file.h"
#include "graph/pipeline.h"
#include "measure/stopwatch.h"

namespace ridge {
namespace {

// Other streams stand still meanwhile. Without any wait, the scheduler would spin.
constexpr std::chrono::milliseconds kWaitForDecoding{2};

}  // namespace

// The work on its image may end during a call for another one, so the outcome waits here.
class Sight::Encoder final : public ImageEncoder, public std::enable_shared_from_this<Encoder> {
 public:
  Encoder(Sight& sight, std::shared_ptr<const ImageFile> given_file, Digest given_key)
      : file(std::move(given_file)), key(given_key), sight_(sight) {}

  Embeddings encode(double seconds) override { return sight_.encode(shared_from_this(), seconds); }

  std::shared_ptr<const ImageFile> file;
  Digest key;
  Embeddings result;
  std::exception_ptr failure;

 private:
  Sight& sight_;
};

Sight::Sight(const PlacedTower& placed, Backend& device, Program& model, SightOptions options)
    : placed_(placed), device_(device), model_(model), options_(std::move(options)), recent_(options_.cache_bytes) {}

void Sight::attach(Prompt& prompt, std::span<const std::shared_ptr<const ImageFile>> files) {
  for (size_t i = 0; i < prompt.images.size(); ++i) {
    PromptImage& image = prompt.images[i];
    image.digest = digest_of(*files[i]);
    // With the salt, a quick reply does not reveal that another client has sent the same image.
    const Digest key = prompt.salt.then(std::as_bytes(std::span(&image.digest, 1)));
    image.encoder = std::make_shared<Encoder>(*this, files[i], key);
  }
}

Digest Sight::digest_of(const ImageFile& file) {
  std::call_once(has_identity_, [this] { identity_ = options_.identity(); });
  const Digest contents = file.digest();
  const ImageLayout layout = placed_.tower.geometry.layout_of(file.size());
  return identity_.then(std::as_bytes(std::span(&contents, 1))).then(std::as_bytes(std::span(layout.resizes)));
}

std::optional<uint64_t> Sight::limit_memory(uint64_t bytes) {
  options_.memory_limit = bytes;
  const std::optional<uint64_t> taken = model_.limit_memory(bytes - (program_ ? std::min(bytes, placed_.bytes) : 0));
  if (!taken) return std::nullopt;
  return program_ ? *taken + placed_.bytes : std::max(*taken, std::min(*taken + placed_.bytes, bytes));
}

// An image that has been begun is finished first, since two that took turns would each start over for ever.
ImageEncoder::Embeddings Sight::encode(const std::shared_ptr<Encoder>& asker, double seconds) {
  if (!asker->result && !asker->failure) asker->result = recent_.find(asker->key);
  if (!asker->result && !asker->failure) {
    const Stopwatch stopwatch;
    if (work_ && work_->key == asker->key && work_->owner.expired()) work_->owner = asker;
    if (work_ && work_->run && work_->owner.expired()) work_.reset();
    if (!work_) begin(asker);
    try {
      advance(seconds);
    } catch (const DeviceLost&) {
      throw;
    } catch (const std::exception&) {
      if (const std::shared_ptr<Encoder> owner = work_->owner.lock()) owner->failure = std::current_exception();
      work_.reset();
    }
    encoding_seconds_ = encoding_seconds_ + stopwatch.seconds();
  }
  if (asker->failure) std::rethrow_exception(std::exchange(asker->failure, nullptr));
  return std::exchange(asker->result, nullptr);
}

// Most images of a request are in the KV cache already, so none is decoded before the scheduler asks for it.
void Sight::begin(const std::shared_ptr<Encoder>& asker) {
  const auto cut = [file = asker->file, geometry = placed_.tower.geometry] {
    return geometry.tiles_of(file->decode());
  };
  work_.emplace(Work{asker->key, asker, std::async(std::launch::async, cut), std::nullopt});
}

void Sight::advance(double seconds) {
  drain(model_);  // a chunk of a prompt may still be on the tower's device
  if (!program_) {
    load();
    return;
  }
  Work& work = *work_;
  if (!work.run) {
    if (work.tiles.wait_for(kWaitForDecoding) != std::future_status::ready) return;
    work.run.emplace(placed_.tower, *program_, work.tiles.get());
  }
  if (!work.run->advance(seconds)) return;
  require_unchanged_files();
  const auto embeddings = std::make_shared<const std::vector<float>>(std::move(*work.run).take_rows());
  recent_.add(work.key, embeddings);
  if (const std::shared_ptr<Encoder> owner = work.owner.lock()) owner->result = embeddings;
  work_.reset();
  ++encoded_images_;
}

void Sight::load() {
  model_.limit_memory(options_.memory_limit - std::min(options_.memory_limit, placed_.bytes));
  program_ = device_.load(placed_.tower.plan, placed_.options);
}

}  // namespace ridge
