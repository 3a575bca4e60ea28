// Parses web addresses.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace ridge::hub {

// An http or https address.
struct Url {
  bool secure = false;
  std::string user;  // decoded, like the password
  std::string password;
  std::string host;  // in lower case; an IPv6 address keeps its brackets
  uint16_t port = 0;
  std::string target;  // the path and the query, still encoded

  static std::optional<Url> parse(std::string_view text);

  // Where a Location or Link header leads from here.
  std::optional<Url> follow(std::string_view reference) const;

  // "https://host", with the port if it is unusual. It holds no secret, so messages may show it.
  std::string origin() const;
};

// Percent-encoding. A path keeps its slashes, and one step of a path does not.
std::string encode_path(std::string_view path);
std::string encode_step(std::string_view step);
std::string decode_escapes(std::string_view text);

}  // namespace ridge::hub
