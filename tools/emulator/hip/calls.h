#pragma once

// What all of the runtime's calls share: one lock, errors, and handles that are checked.

#include <hip/hip_runtime_api.h>

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "core/faults.h"

// Exports a call. AMD's header has declared it, so other parameters do not compile.
#define HIP_CALL extern "C" [[gnu::visibility("default")]] hipError_t

namespace emulator::hip {

// Programs use the GPU in their own destructors, so the state is never destroyed.
template <class T>
T& the() {
  static auto* const state = new T;
  return *state;
}

struct Refusal {
  hipError_t error;
};

// Ends the call with an error. AMD's runtime gives no cause, but here one is printed if there is one.
void require(bool condition, hipError_t error, const std::string& cause = "");

template <class Body>
hipError_t call(Body body) {
  const std::lock_guard lock(the<std::mutex>());
  try {
    body();
    return hipSuccess;
  } catch (const Refusal& refusal) {
    return refusal.error;
  }
}

// A handle is a number that is never given twice, so a use after its end is found.
template <class Object>
class Handles {
 public:
  template <class Handle>
  void add(Handle* handle, Object object) {
    require(handle != nullptr, hipErrorInvalidValue);
    objects_.emplace(++last_, std::move(object));
    *handle = std::bit_cast<Handle>(last_);
  }

  Object& at(const void* handle) {
    const auto found = objects_.find(std::bit_cast<uint64_t>(handle));
    if (found == objects_.end()) stop(std::string("a handle of ") + Object::kKind + " is invalid, or was destroyed");
    return found->second;
  }

  void remove(const void* handle) {
    at(handle);
    objects_.erase(std::bit_cast<uint64_t>(handle));
  }

  std::map<uint64_t, Object>& all() { return objects_; }
  bool was_used() const { return (last_ & UINT32_MAX) != 0; }

 private:
  std::map<uint64_t, Object> objects_;
  uint64_t last_ = std::hash<std::string_view>()(Object::kKind) << 32;
};

template <class Object>
Handles<Object>& handles() {
  return the<Handles<Object>>();
}

}  // namespace emulator::hip
