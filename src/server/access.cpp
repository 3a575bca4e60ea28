#include "server/access.h"

#include <algorithm>

#include "base/base64.h"
#include "base/letter_case.h"
#include "base/printable.h"
#include "base/setting.h"
#include "base/utf8.h"

namespace ridge::server {
namespace {

std::string without_port(std::string_view authority) {
  if (authority.starts_with('[')) return lower_case(authority.substr(1, authority.find(']') - 1));
  return lower_case(authority.substr(0, authority.find(':')));
}

// DNS rebinding needs a host name, so a numeric address is safe.
bool is_address(std::string_view host) {
  const bool is_version_6 = host.find(':') != std::string_view::npos;
  return host.find_first_not_of(is_version_6 ? "0123456789abcdef:." : "0123456789.") == std::string_view::npos;
}

bool is_listed(const std::vector<std::string>& list, std::string_view given) {
  return std::ranges::any_of(
      list, [&](const std::string& entry) { return entry == "*" || lower_case(entry) == lower_case(given); });
}

// In constant time, which tells nothing of how much of a guess was right.
bool matches(std::string_view guess, std::string_view secret) {
  unsigned difference = guess.size() != secret.size();
  for (size_t i = 0; i < guess.size(); ++i) difference |= guess[i] ^ secret[i % secret.size()];
  return difference == 0;
}

// A browser that opens the page can send the key only as a password.
std::string key_in(std::string_view authorization) {
  const size_t space = std::min(authorization.find(' '), authorization.size());
  const std::string scheme = lower_case(authorization.substr(0, space));
  const std::string_view value = authorization.substr(std::min(space + 1, authorization.size()));
  if (scheme != "basic") return scheme == "bearer" ? std::string(value) : "";
  const std::string pair = from_base64(value).value_or("");
  return pair.substr(pair.find(':') + 1);
}

// Text that was copied from a page often carries zero-width characters.
bool is_blank(char32_t code) {
  return unicode::is_white_space(code) || code == 0x200B || code == 0x2060 || code == 0xFEFF;
}

}  // namespace

std::string clean_api_key(std::string_view text, std::string_view source) {
  size_t start = text.size(), end = 0;
  for (size_t at = 0; at < text.size();) {
    const unicode::Character character = unicode::decode(text, at);
    if (!is_blank(character.code)) {
      start = std::min(start, at);
      end = at + character.size;
    }
    at += character.size;
  }
  if (end == 0) throw InputError("the API key is empty in {}; give one, or leave the flag out", source);
  const std::string_view key = text.substr(start, end - start);
  if (key.find_first_of("\r\n") != std::string_view::npos) {
    throw InputError("{} holds several lines; leave only the API key in it", source);
  }
  if (std::ranges::any_of(key, [](unsigned char byte) { return (byte < ' ' && byte != '\t') || byte == 0x7F; })) {
    throw InputError("the API key in {} holds a control character; write it as plain text in UTF-8", source);
  }
  return std::string(key);
}

bool is_loopback(std::string_view host) {
  return host == "localhost" || host.ends_with(".localhost") || host == "::1" ||
         (host.starts_with("127.") && is_address(host));
}

std::optional<Refusal> Access::check_site(const HttpRequest& request, SettingNames names) const {
  const std::string_view authority = request.header("host");
  const std::string host = without_port(authority);
  const bool is_ours = authority.empty() || is_loopback(host) || host == lower_case(listening_host) ||
                       (!is_loopback(listening_host) && (is_address(host) || host == "host.docker.internal"));
  if (!is_ours && !is_listed(hosts, host)) {
    return Refusal{403, Message::format("this server does not answer to the name '{}'; start it with {} and that name",
                                        printable(host), Setting::AllowedHost)
                            .text(names)};
  }
  const std::string origin = lower_case(request.header("origin"));
  const std::string own = "://" + lower_case(authority);
  if (origin.empty() || origin == "http" + own || origin == "https" + own || is_listed(origins, origin)) return {};
  return Refusal{403, Message::format("pages of '{}' may not call this server; start it with {} and that origin",
                                      printable(origin), Setting::AllowedOrigin)
                          .text(names)};
}

std::optional<Refusal> Access::check_key(const HttpRequest& request) const {
  if (!api_key || matches(key_in(request.header("authorization")), *api_key) ||
      matches(request.header("x-api-key"), *api_key)) {
    return {};
  }
  return Refusal{401, "the API key is missing or wrong; send it as a bearer token or in x-api-key"};
}

Headers Access::sharing_headers(const HttpRequest& request) const {
  const std::string origin(request.header("origin"));
  if (origin.empty() || !is_listed(origins, origin)) return {};
  Headers headers{{"Access-Control-Allow-Origin", origin}, {"Vary", "Origin"}};
  if (request.method == "OPTIONS") {
    headers.emplace("Access-Control-Allow-Methods", "GET, POST");
    headers.emplace("Access-Control-Allow-Headers", request.header("access-control-request-headers"));
    headers.emplace("Access-Control-Max-Age", "600");
  }
  return headers;
}

}  // namespace ridge::server
