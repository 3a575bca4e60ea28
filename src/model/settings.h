#pragma once

// Reads a model's hyperparameters under their GGUF or Hugging Face names.

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "format/checkpoint.h"

namespace ridge {

// What the two conventions call one thing. Either name may be empty.
struct Names {
  std::string_view gguf;
  std::string_view hugging_face;
};

// The language model's settings: a GGUF's keys after "ARCHITECTURE.", or config.json's, inside any "text_config".
class Settings {
 public:
  Settings(const Checkpoint& checkpoint, std::string_view architecture);

  // The settings whose keys start with another prefix, such as a vision tower's.
  Settings under(std::string prefix) const;

  // The settings without these, for checks that would refuse what one architecture computes. `own` must outlast them.
  Settings except(std::span<const Names> own) const;

  bool from_gguf() const { return from_gguf_; }
  const Checkpoint& checkpoint() const { return checkpoint_; }
  const Metadata& metadata() const { return metadata_; }
  std::string key(Names names) const;  // in Ollama's spelling, if the file has only that
  bool contains(Names names) const { return metadata_.contains(key(names)); }

  std::optional<bool> flag(Names names) const { return metadata_.flag(key(names)); }
  // A GGUF may list a number for each layer, with 0 where it does not apply. The others must then be equal.
  std::optional<int64_t> integer(Names names) const;
  std::optional<std::string_view> text(Names names) const { return metadata_.text(key(names)); }

  // A whole number from 1 to `limit`, and a finite number above 0. Without a fallback the setting must be there.
  uint32_t count(Names names, uint32_t limit, std::optional<uint32_t> fallback = {}) const;
  double positive(Names names, std::optional<double> fallback = {}) const;

  void require(Names names) const;

  // Throws "the model has KEY = VALUE, but `objection`; remedy".
  [[noreturn]] void refuse(Names names, std::string_view objection) const;

 private:
  const Checkpoint& checkpoint_;
  const Metadata& metadata_;
  bool from_gguf_;
  std::string prefix_;
  std::span<const Names> hidden_;
};

}  // namespace ridge
