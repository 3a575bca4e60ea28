#include "hub/proxy.h"

#include <algorithm>
#include <string>
#include <vector>

#include "base/environment.h"
#include "base/error.h"
#include "base/letter_case.h"
#include "base/split.h"
#include "hub/ascii.h"

namespace ridge::hub {
namespace {

constexpr size_t kNone = std::string_view::npos;

std::optional<std::string> either_variable(const char* upper_case_name) {
  std::optional<std::string> value = environment_variable(lower_case(upper_case_name).c_str());
  return value ? value : environment_variable(upper_case_name);
}

Url parse_proxy(const std::string& text, std::string_view source) {
  const std::optional<Url> proxy = Url::parse(text.find("://") == kNone ? "http://" + text : text);
  // The text is not shown, since it may hold a password.
  if (!proxy || proxy->secure)
    throw InputError("Ridge cannot use the proxy in {}; give it as http://HOST:PORT", source);
  return *proxy;
}

// Windows parts them by semicolons or spaces.
std::vector<std::string> entries_of(std::string list) {
  std::ranges::replace(list, ' ', ';');
  std::vector<std::string> entries;
  for (const std::string_view entry : split(list, ';')) {
    if (!entry.empty()) entries.push_back(lower_case(entry));
  }
  return entries;
}

// A star stands for any text.
bool matches(std::string_view pattern, std::string_view text) {
  if (pattern.find('*') == kNone) return pattern == text;
  const std::string_view start = take_until(pattern, '*');
  if (!text.starts_with(start)) return false;
  text.remove_prefix(start.size());
  while (pattern.find('*') != kNone) {
    const std::string_view middle = take_until(pattern, '*');
    const size_t at = text.find(middle);
    if (at == kNone) return false;
    text.remove_prefix(at + middle.size());
  }
  return text.ends_with(pattern);
}

bool is_excepted(const Url& url, const std::vector<std::string>& exceptions) {
  const bool is_loopback = url.host == "localhost" || url.host == "127.0.0.1" || url.host == "[::1]";
  if (is_loopback && std::ranges::count(exceptions, "<-loopback>") == 0) return true;
  return std::ranges::any_of(exceptions, [&](const std::string& pattern) {
    if (pattern == "<local>") return url.host.find_first_of(".:") == kNone;
    return matches(pattern, url.host) || matches(pattern, format_text("{}:{}", url.host, url.port)) ||
           pattern == url.origin();
  });
}

}  // namespace

std::optional<Url> proxy_for(const Url& url) {
  if (bypasses_proxy(url, either_variable("NO_PROXY").value_or(""))) return std::nullopt;
  for (const char* name : {url.secure ? "HTTPS_PROXY" : "HTTP_PROXY", "ALL_PROXY"}) {
    if (const std::optional<std::string> value = either_variable(name)) return parse_proxy(*value, name);
  }
  return proxy_for(url, system_proxy());
}

std::optional<Url> proxy_for(const Url& url, const SystemProxy& settings) {
  if (is_excepted(url, entries_of(settings.exceptions))) return std::nullopt;
  const std::string_view own_start = url.secure ? "https=" : "http=";
  std::string chosen;
  for (const std::string& server : entries_of(settings.servers)) {
    if (server.starts_with(own_start)) chosen = server.substr(own_start.size());
    if (chosen.empty() && server.find('=') == kNone) chosen = server;
  }
  if (!chosen.empty()) return parse_proxy(chosen, "Windows's settings");
  // It would take the other schemes, and going past it is not what the user has chosen.
  if (lower_case(settings.servers).find("socks=") != kNone)
    throw InputError("Ridge cannot use the SOCKS proxy in Windows's settings; set HTTPS_PROXY to an HTTP proxy");
  return std::nullopt;
}

bool bypasses_proxy(const Url& url, std::string_view list) {
  while (!list.empty()) {
    std::string entry = lower_case(trimmed(take_until(list, ',')));
    if (entry == "*") return true;
    entry.erase(0, entry.find_first_not_of("*."));
    if (entry.empty()) continue;
    if (url.host == '[' + entry + ']') return true;
    for (const std::string& name : {'.' + url.host, format_text(".{}:{}", url.host, url.port)}) {
      if (name.ends_with('.' + entry)) return true;
    }
  }
  return false;
}

}  // namespace ridge::hub
