#pragma once

// Where each buffer lies, by the rules of the kernel's memory manager. Only the bookkeeping is here, not the bytes.

#include <chrono>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>

namespace emulator {

struct HeapBytes {
  uint64_t vram = 0;
  uint64_t gtt = 0;
};

class Heaps {
 public:
  static Heaps& instance();

  HeapBytes sizes() const { return sizes_; }
  uint64_t visible_vram() const { return visible_vram_; }
  // By all programs.
  HeapBytes used();

  // `domains` are AMDGPU_GEM_DOMAIN bits. Like the kernel, this refuses only a buffer that is larger than its heap.
  bool add(uint32_t handle, uint64_t bytes, uint64_t domains, int descriptor);
  void remove(uint32_t handle);
  // Brings every buffer where the GPU can reach it, as a submission does. False if they do not fit.
  bool make_resident();

  // A card without a monitor sleeps when the driver has not been called for a while.
  void note_call();
  // The time that a submission took was not idle.
  void note_work();
  // Brings the machine's files up to date.
  void refresh_files();

 private:
  enum class Place : uint8_t { Vram, Gtt, System };

  struct Buffer {
    uint32_t handle;
    uint64_t bytes;
    bool prefers_vram;
    bool prefers_gtt;
    Place place = Place::System;
  };

  Heaps();

  uint64_t bytes_in(Place place) const;
  bool has_room(Place place, uint64_t bytes) const;
  void move_to_best_place(Buffer& buffer);
  // Learns what other programs hold, and gives way to them.
  void settle();
  void publish();
  std::string fdinfo() const;

  std::mutex mutex_;
  const HeapBytes sizes_;
  const uint64_t visible_vram_;
  const bool sleeps_;
  std::map<uint64_t, Buffer> buffers_;  // oldest first
  uint64_t created_ = 0;
  HeapBytes others_;
  HeapBytes peak_;
  uint64_t created_for_vram_only_ = 0;
  int descriptor_ = -1;
  std::string published_;
  std::chrono::steady_clock::time_point last_call_ = std::chrono::steady_clock::now();
};

}  // namespace emulator
