#pragma once

// A loaded model's vision tower: it is loaded for the first image, and encodes one image at a time between steps.

#include <atomic>
#include <cstdint>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "engine/job.h"
#include "image/image_file.h"
#include "model/towers/tower_run.h"
#include "runtime/encoded_images.h"
#include "runtime/tower_fitting.h"

namespace ridge {

struct SightOptions {
  // Of all that embeddings depend on, besides the image and its layout. It may be slow, and is asked at most once.
  std::function<Digest()> identity;
  uint64_t memory_limit = UINT64_MAX;  // for the model and the tower together
  uint64_t cache_bytes = 0;            // of RAM, for the embeddings of recent images
};

// Until the tower is loaded, the model may spend the tower's room on speed. The references must outlive this object,
// and it must outlive every use of the prompts that it has been given.
class Sight {
 public:
  Sight(const PlacedTower& placed, Backend& device, Program& model, SightOptions options);
  Sight(const Sight&) = delete;
  Sight& operator=(const Sight&) = delete;

  // Gives each of the prompt's images its final digest and its encoder. Decodes nothing. Any thread may call it.
  void attach(Prompt& prompt, std::span<const std::shared_ptr<const ImageFile>> files);

  // As Program::limit_memory, for the model and the tower's room together. Only on the thread that encodes.
  std::optional<uint64_t> limit_memory(uint64_t bytes);

  uint64_t encoded_images() const { return encoded_images_; }
  double encoding_seconds() const { return encoding_seconds_; }

 private:
  class Encoder;

  struct Work {
    Digest key;
    std::weak_ptr<Encoder> owner;
    std::future<std::vector<Picture>> tiles;  // until the run begins
    std::optional<TowerRun> run;
  };

  Digest digest_of(const ImageFile& file);
  ImageEncoder::Embeddings encode(const std::shared_ptr<Encoder>& asker, double seconds);
  void begin(const std::shared_ptr<Encoder>& asker);
  void advance(double seconds);
  void load();

  const PlacedTower& placed_;
  Backend& device_;
  Program& model_;
  SightOptions options_;
  std::once_flag has_identity_;
  Digest identity_;
  std::atomic<uint64_t> encoded_images_ = 0;
  std::atomic<double> encoding_seconds_ = 0;

  // For the thread that encodes.
  EncodedImages recent_;
  std::unique_ptr<Program> program_;
  std::optional<Work> work_;
};

}  // namespace ridge
