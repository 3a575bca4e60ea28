#include "hub/url.h"

#include <charconv>

#include "base/letter_case.h"
#include "base/text_format.h"
#include "hub/ascii.h"

namespace ridge::hub {
namespace {

constexpr size_t kNone = std::string_view::npos;

template <class T>
bool parse_whole(std::string_view text, T& value, int base) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base);
  return error == std::errc{} && end == text.data() + text.size();
}

std::string encode(std::string_view text, bool (*is_kept)(char)) {
  std::string result;
  for (const char c : text) result += is_kept(c) ? std::string(1, c) : format_text("%{:02X}", static_cast<uint8_t>(c));
  return result;
}

std::string request_target(std::string_view text) {
  return (text.starts_with('/') ? "" : "/") + encode(text.substr(0, text.find('#')), is_visible);
}

bool is_host(std::string_view host) {
  if (host.size() > 2 && host.starts_with('[')) {
    return host.ends_with(']') && host.find_first_not_of("0123456789abcdef:.", 1) == host.size() - 1;
  }
  return !host.empty() && std::ranges::all_of(host, is_name_character);
}

}  // namespace

std::optional<Url> Url::parse(std::string_view text) {
  const std::string scheme = lower_case(take_until(text, ':'));
  if ((scheme != "http" && scheme != "https") || !text.starts_with("//")) return std::nullopt;
  text.remove_prefix(2);
  std::string_view authority = text.substr(0, text.find_first_of("/?#"));
  Url url{.secure = scheme == "https", .target = request_target(text.substr(authority.size()))};

  if (const size_t at = authority.rfind('@'); at != kNone) {
    std::string_view credentials = authority.substr(0, at);
    url.user = decode_escapes(take_until(credentials, ':'));
    url.password = decode_escapes(credentials);
    authority.remove_prefix(at + 1);
  }
  url.port = url.secure ? 443 : 80;
  if (const size_t colon = authority.rfind(':'); colon != kNone && !authority.ends_with(']')) {
    if (!parse_whole(authority.substr(colon + 1), url.port, 10) || url.port == 0) return std::nullopt;
    authority = authority.substr(0, colon);
  }
  url.host = lower_case(authority);
  if (!is_host(url.host)) return std::nullopt;
  return url;
}

std::optional<Url> Url::follow(std::string_view reference) const {
  if (reference.empty()) return std::nullopt;
  if (reference.starts_with("//")) return parse((secure ? "https:" : "http:") + std::string(reference));
  if (reference.find(':') < reference.find_first_of("/?#")) return parse(reference);

  std::string base = target.substr(0, target.find('?'));
  if (!reference.starts_with('?')) base.resize(reference.starts_with('/') ? 0 : base.rfind('/') + 1);
  Url url = *this;
  url.target = request_target(base + std::string(reference));
  return url;
}

std::string Url::origin() const {
  const std::string name = (secure ? "https://" : "http://") + host;
  return port == (secure ? 443 : 80) ? name : format_text("{}:{}", name, port);
}

std::string decode_escapes(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    uint8_t byte = 0;
    const bool escape = text.size() >= 3 && text[0] == '%' && parse_whole(text.substr(1, 2), byte, 16);
    result += escape ? static_cast<char>(byte) : text[0];
    text.remove_prefix(escape ? 3 : 1);
  }
  return result;
}

std::string encode_step(std::string_view step) { return encode(step, is_name_character); }

std::string encode_path(std::string_view path) {
  return encode(path, [](char c) { return is_name_character(c) || c == '/'; });
}

}  // namespace ridge::hub
