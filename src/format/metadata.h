// A checkpoint's settings.

#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace ridge {

// A model's settings by key. The getters give nothing for a key that is absent, and throw InputError for one of another
// type. An integer also reads as a real, and a single value as a list of one. Text lasts as long as the Checkpoint.
class Metadata {
 public:
  using Value = std::variant<bool, int64_t, double, std::string_view, std::vector<int64_t>, std::vector<double>,
                             std::vector<std::string_view>>;
  using Entries = std::map<std::string, Value, std::less<>>;

  Metadata() = default;
  Metadata(Metadata&&) = default;
  Metadata& operator=(Metadata&&) = default;

  bool contains(std::string_view key) const { return entries_.contains(key); }
  const Entries& entries() const { return entries_; }

  std::optional<bool> flag(std::string_view key) const;
  std::optional<int64_t> integer(std::string_view key) const;
  std::optional<double> real(std::string_view key) const;
  std::optional<std::string_view> text(std::string_view key) const;

  std::vector<int64_t> integers(std::string_view key) const;  // a list of flags reads as 0 and 1
  std::vector<double> reals(std::string_view key) const;
  std::vector<std::string_view> texts(std::string_view key) const;

  // For readers. `add` returns false if the key is taken; `keep` stores text that is not in a mapped file.
  bool add(std::string key, Value value) { return entries_.emplace(std::move(key), std::move(value)).second; }
  std::string_view keep(std::string text) { return kept_.emplace_back(std::move(text)); }

 private:
  Entries entries_;
  std::deque<std::string> kept_;
};

// One short line for people: "true", "4096", "qwen35", "[11, 11, 10, 0]", "[248320 strings]".
std::string describe(const Metadata::Value& value);

}  // namespace ridge
