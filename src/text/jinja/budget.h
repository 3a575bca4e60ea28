#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "base/error.h"

// A template comes with a downloaded file, so it may be hostile. Every loop and allocation is counted against this
// budget.
namespace ridge::jinja {

inline constexpr size_t kMaxMemory = size_t{256} << 20;
inline constexpr int kMaxNesting = 1000;  // of statements, expressions and calls, all together; needs a stack of 1 MiB
inline constexpr int kMaxValueDepth = 200;

// Why an operation failed. Rendering turns it into an InputError.
class Failure : public Error {
 public:
  using Error::Error;

  int line() const { return line_; }
  // Only the first call counts, since it comes from the innermost expression.
  void locate(int line) { line_ = line_ == 0 ? line : line_; }

 private:
  int line_ = 0;
};

// While one exists, its thread's work counts against the limits. Values made meanwhile must die on that thread.
class Budget {
 public:
  explicit Budget(uint64_t steps);
  ~Budget();
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;
};

// A step is about the work of evaluating one name or operator.
void spend(uint64_t steps);
inline void spend_on_scan(std::string_view text) { spend(text.size() / 16); }
inline void spend_on_characters(std::string_view text) { spend(text.size() / 2); }
inline void spend_on_search(std::string_view text, std::string_view part) {
  spend(text.size() / 16 * (1 + part.size() / 128));
}

// Throws unless `count` things of `size` bytes would fit in what is left.
void require_memory(uint64_t count, uint64_t size);

// Counts the memory of the object that holds it.
class Allocation {
 public:
  explicit Allocation(size_t bytes = 0) { grow(bytes); }
  ~Allocation();
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;

  void grow(size_t bytes);

 private:
  size_t bytes_ = 0;
};

// Counts one step and one level of recursion.
class Nesting {
 public:
  Nesting();
  ~Nesting();
  Nesting(const Nesting&) = delete;
  Nesting& operator=(const Nesting&) = delete;
};

}  // namespace ridge::jinja
