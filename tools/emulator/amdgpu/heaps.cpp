#include "amdgpu/heaps.h"

#include <amdgpu_drm.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <utility>

#include "amdgpu/machine.h"

namespace emulator {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::seconds kAutosuspendDelay{5};

std::string line_of(std::string_view key, uint64_t bytes, std::string_view unit = "KiB") {
  return std::string(key) + ":\t" + std::to_string(bytes / 1024) + " " + std::string(unit) + "\n";
}

HeapBytes held_by_others() {
  HeapBytes held{read_number(machine_folder() / "other_vram")};
  std::error_code error;
  for (const fs::directory_entry& client : fs::directory_iterator(machine_folder() / "clients", error)) {
    const pid_t process = std::stoi(client.path().filename());
    if (process == getpid() || kill(process, 0) != 0) continue;
    const std::string info = read_text(client.path());
    held.vram += bytes_after("drm-memory-vram:", info);
    held.gtt += bytes_after("drm-memory-gtt:", info);
  }
  return held;
}

}  // namespace

Heaps& Heaps::instance() {
  static auto* const heaps = new Heaps;
  return *heaps;
}

Heaps::Heaps()
    : sizes_{read_number(device_folder() / "mem_info_vram_total"), read_number(device_folder() / "mem_info_gtt_total")},
      visible_vram_(read_number(device_folder() / "mem_info_vis_vram_total")),
      sleeps_(fs::exists(machine_folder() / "headless")) {}

HeapBytes Heaps::used() {
  const std::lock_guard lock(mutex_);
  settle();
  publish();
  return {others_.vram + bytes_in(Place::Vram), others_.gtt + bytes_in(Place::Gtt)};
}

bool Heaps::add(uint32_t handle, uint64_t bytes, uint64_t domains, int descriptor) {
  const bool vram = (domains & AMDGPU_GEM_DOMAIN_VRAM) != 0;
  const bool gtt = (domains & AMDGPU_GEM_DOMAIN_GTT) != 0;
  if (bytes >= (vram && !gtt ? sizes_.vram : sizes_.gtt)) return false;
  const std::lock_guard lock(mutex_);
  if (descriptor != descriptor_) {
    std::error_code none_yet;
    fs::remove(machine_folder() / "clients" / (std::to_string(getpid()) + "." + std::to_string(descriptor_)), none_yet);
    descriptor_ = descriptor;
  }
  settle();
  move_to_best_place(buffers_[created_++] = {handle, bytes, vram, gtt});
  if (vram && !gtt) created_for_vram_only_ += bytes;
  publish();
  return true;
}

void Heaps::remove(uint32_t handle) {
  const std::lock_guard lock(mutex_);
  std::erase_if(buffers_, [&](const auto& entry) { return entry.second.handle == handle; });
  publish();
}

bool Heaps::make_resident() {
  const std::lock_guard lock(mutex_);
  settle();
  // A buffer that lies in a domain that it asked for is not moved, so one that may use GTT stays there for good.
  for (auto& [age, buffer] : buffers_) {
    const bool evicted = buffer.place == Place::Gtt && buffer.prefers_vram && !buffer.prefers_gtt;
    if (evicted || buffer.place == Place::System) move_to_best_place(buffer);
  }
  publish();
  return bytes_in(Place::System) == 0;
}

void Heaps::note_call() {
  const std::lock_guard lock(mutex_);
  const auto now = std::chrono::steady_clock::now();
  const auto asleep = now - std::exchange(last_call_, now) - kAutosuspendDelay;
  if (!sleeps_ || asleep.count() <= 0) return;
  const fs::path total = device_folder() / "power/runtime_suspended_time";
  replace_text(
      total, std::to_string(read_number(total) + std::chrono::ceil<std::chrono::milliseconds>(asleep).count()) + "\n");
  for (auto& [age, buffer] : buffers_) {
    if (buffer.place == Place::Vram) buffer.place = Place::System;
  }
}

void Heaps::note_work() {
  const std::lock_guard lock(mutex_);
  last_call_ = std::chrono::steady_clock::now();
}

void Heaps::refresh_files() {
  const HeapBytes all = used();
  const std::lock_guard lock(mutex_);
  replace_text(device_folder() / "mem_info_vram_used", std::to_string(all.vram) + "\n");
  replace_text(device_folder() / "mem_info_gtt_used", std::to_string(all.gtt) + "\n");
  const std::string idle = read_text(machine_folder() / "idle_meminfo");
  if (idle.empty()) return;
  const auto less_ours = [&](std::string_view key) {
    const uint64_t bytes = bytes_after(std::string(key) + ":", idle);
    return line_of(key, bytes - std::min(bytes, all.gtt + bytes_in(Place::System)), "kB");
  };
  const auto unchanged = [&](std::string_view key) {
    return line_of(key, bytes_after(std::string(key) + ":", idle), "kB");
  };
  replace_text(machine_folder() / "proc/meminfo", unchanged("MemTotal") + less_ours("MemFree") +
                                                      less_ours("MemAvailable") + unchanged("CmaTotal") +
                                                      unchanged("CmaFree"));
}

uint64_t Heaps::bytes_in(Place place) const {
  uint64_t bytes = 0;
  for (const auto& [age, buffer] : buffers_) bytes += buffer.place == place ? buffer.bytes : 0;
  return bytes;
}

bool Heaps::has_room(Place place, uint64_t bytes) const {
  if (place == Place::Vram) return others_.vram + bytes_in(place) + bytes <= sizes_.vram;
  return others_.gtt + bytes_in(place) + bytes <= sizes_.gtt;
}

// The kernel lets every buffer fall back to GTT, even one that asks only for VRAM.
void Heaps::move_to_best_place(Buffer& buffer) {
  buffer.place = Place::System;
  if (buffer.prefers_vram && has_room(Place::Vram, buffer.bytes)) {
    buffer.place = Place::Vram;
  } else if (has_room(Place::Gtt, buffer.bytes)) {
    buffer.place = Place::Gtt;
  }
}

void Heaps::settle() {
  others_ = held_by_others();
  for (auto entry = buffers_.begin(); entry != buffers_.end() && !has_room(Place::Vram, 0); ++entry) {
    Buffer& oldest = entry->second;
    if (oldest.place == Place::Vram) oldest.place = has_room(Place::Gtt, oldest.bytes) ? Place::Gtt : Place::System;
  }
}

void Heaps::publish() {
  std::string info = fdinfo();
  if (descriptor_ < 0 || info == published_) return;
  published_ = std::move(info);
  replace_text(machine_folder() / "clients" / (std::to_string(getpid()) + "." + std::to_string(descriptor_)),
               published_);
  peak_ = {std::max(peak_.vram, bytes_in(Place::Vram)),
           std::max(peak_.gtt, bytes_in(Place::Gtt) + bytes_in(Place::System))};
  replace_text(machine_folder() / "peaks", line_of("peak-vram", peak_.vram) + line_of("peak-gtt", peak_.gtt) +
                                               line_of("created-for-vram-only", created_for_vram_only_));
}

std::string Heaps::fdinfo() const {
  HeapBytes requested;
  uint64_t evicted = 0;
  for (const auto& [age, buffer] : buffers_) {
    (buffer.prefers_vram ? requested.vram : requested.gtt) += buffer.bytes;
    // Only what lies outside all the domains that it asked for counts as evicted.
    const bool content = buffer.place == Place::Vram || (buffer.place == Place::Gtt && buffer.prefers_gtt);
    if (buffer.prefers_vram && !content) evicted += buffer.bytes;
  }
  return "drm-driver:\tamdgpu\ndrm-client-id:\t" + std::to_string(getpid()) + "\ndrm-pdev:\t" +
         std::string(kPciAddress) + "\n" + line_of("drm-memory-vram", bytes_in(Place::Vram)) +
         line_of("drm-memory-gtt", bytes_in(Place::Gtt)) + line_of("drm-memory-cpu", bytes_in(Place::System)) +
         line_of("amd-evicted-vram", evicted) + line_of("amd-requested-vram", requested.vram) +
         line_of("amd-requested-gtt", requested.gtt);
}

}  // namespace emulator
