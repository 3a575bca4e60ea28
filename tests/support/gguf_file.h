#pragma once

// Writes a GGUF file of F32 tensors.

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ridge::test {

class GgufFile {
 public:
  void add_whole(std::string_view key, uint32_t value) { put(start(key, kWhole), value); }
  void add_real(std::string_view key, float value) { put(start(key, kReal), value); }
  void add_text(std::string_view key, std::string_view value) { put_text(start(key, kText), value); }
  void add_texts(std::string_view key, const std::vector<std::string>& values) {
    start_list(key, kText, values.size());
    for (const std::string& value : values) put_text(keys_, value);
  }
  void add_integers(std::string_view key, std::span<const int32_t> values) {
    start_list(key, kInteger, values.size());
    for (const int32_t value : values) put(keys_, value);
  }

  // The fastest index comes first in `shape`.
  void add_tensor(std::string_view name, const std::vector<uint64_t>& shape, std::span<const float> values) {
    ++tensor_count_;
    put_text(tensors_, name);
    put<uint32_t>(tensors_, shape.size());
    for (const uint64_t size : shape) put(tensors_, size);
    put(tensors_, kF32);
    put<uint64_t>(tensors_, data_.size());
    for (const float value : values) put(data_, value);
    pad(data_);
  }

  void write(const std::filesystem::path& path) const {
    std::string header = "GGUF";
    put(header, kVersion);
    put(header, tensor_count_);
    put(header, key_count_);
    pad(header.append(keys_).append(tensors_));
    std::ofstream(path, std::ios::binary) << header << data_;
  }

 private:
  static constexpr uint32_t kVersion = 3, kF32 = 0;
  static constexpr uint32_t kWhole = 4, kInteger = 5, kReal = 6, kText = 8, kList = 9;
  static constexpr size_t kAlignment = 32;

  template <class T>
  static void put(std::string& bytes, T value) {
    bytes.append(reinterpret_cast<const char*>(&value), sizeof(value));
  }
  static void put_text(std::string& bytes, std::string_view text) {
    put<uint64_t>(bytes, text.size());
    bytes += text;
  }
  static void pad(std::string& bytes) { bytes.append(-bytes.size() % kAlignment, '\0'); }

  std::string& start(std::string_view key, uint32_t type) {
    ++key_count_;
    put_text(keys_, key);
    put(keys_, type);
    return keys_;
  }
  void start_list(std::string_view key, uint32_t type, uint64_t size) {
    put(start(key, kList), type);
    put(keys_, size);
  }

  std::string keys_;
  std::string tensors_;
  std::string data_;
  uint64_t key_count_ = 0;
  uint64_t tensor_count_ = 0;
};

}  // namespace ridge::test
