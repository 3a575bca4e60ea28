// Large allocations, straight from the operating system.

#pragma once

#include <cstddef>
#include <memory>

namespace ridge {

// Zeroed, page-aligned memory that takes no room until it is touched, in huge pages where the system grants them.
class PageBuffer {
 public:
  PageBuffer() = default;
  explicit PageBuffer(size_t bytes);

  size_t size() const { return memory_.get_deleter().bytes; }

  template <class T = std::byte>
  T* data() const {
    return static_cast<T*>(memory_.get());
  }

 private:
  struct Unmap {
    size_t bytes;
    void operator()(void* memory) const;
  };
  std::unique_ptr<void, Unmap> memory_{nullptr, Unmap{0}};
};

}  // namespace ridge
