// Keeps a user's text apart from a template's.

#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ridge {

// Text that remembers which of its bytes a user wrote. Those bytes never become part of a control token, so a message
// cannot forge a turn.
class MarkedText {
 public:
  struct Range {
    size_t begin = 0;
    size_t end = 0;
    bool operator==(const Range&) const = default;
  };

  MarkedText() = default;
  static MarkedText trusted(std::string text);
  static MarkedText from_user(std::string text);

  const std::string& str() const { return bytes_; }
  size_t size() const { return bytes_.size(); }
  bool empty() const { return bytes_.empty(); }

  // Sorted, non-empty and never adjacent.
  std::span<const Range> user_ranges() const { return user_; }
  bool has_user_text() const { return !user_.empty(); }
  bool has_user_text(size_t begin, size_t end) const;

  void append(std::string_view text, bool is_from_user = false);
  void append(const MarkedText& other) { append(other, 0, other.size()); }
  void append(const MarkedText& other, size_t begin, size_t end);
  MarkedText slice(size_t begin, size_t end) const;

 private:
  std::span<const Range> user_ranges_after(size_t position) const;
  void mark(size_t begin, size_t end);

  std::string bytes_;
  std::vector<Range> user_;
};

}  // namespace ridge
