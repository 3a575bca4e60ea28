#include "hub/repository.h"

#include <charconv>
#include <chrono>
#include <nlohmann/json.hpp>
#include <thread>
#include <utility>

#include "base/printable.h"
#include "base/split.h"
#include "hub/ascii.h"
#include "hub/file_names.h"
#include "hub/settings.h"

namespace ridge::hub {
namespace {

using Json = nlohmann::json;
using std::chrono::milliseconds;

constexpr size_t kMaxAnswerBytes = size_t{8} << 20;
constexpr int kMaxPages = 100;  // of a thousand files
constexpr int kMaxAttempts = 5;
constexpr milliseconds kFirstPause{250};
constexpr uint32_t kMaxPauseSeconds = 330;  // the hub counts requests in windows of five minutes

uint32_t leading_number(std::string_view text) {
  uint32_t number = 0;
  text = trimmed(text);
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

// In `RateLimit: "api";r=0;t=11`, r requests remain of a quota that is renewed in t seconds.
uint32_t seconds_to_wait(const Response& response) {
  uint32_t seconds = leading_number(response.header("retry-after"));
  for (const std::string_view quota : split(response.header("ratelimit"), ',')) {
    std::map<std::string_view, uint32_t> values;
    for (std::string_view parameter : split(quota, ';')) {
      const std::string_view name = trimmed(take_until(parameter, '='));
      values[name] = leading_number(parameter);
    }
    // The hub rounds the time down.
    if (values["r"] == 0 && values.contains("t"))
      seconds = std::max(seconds, std::min(values["t"], UINT32_MAX - 1) + 1);
  }
  return seconds;
}

class BusyError : public TransientError {
 public:
  BusyError(const Response& response, uint32_t wait)
      : TransientError("{} is {} (HTTP {}); try again {}", response.url.origin(),
                       response.status == 429 ? "limiting requests" : "out of order", response.status,
                       wait > 0 ? format_text("in {} s", wait) : "later"),
        seconds(wait) {}

  uint32_t seconds;
};

// Ends a transfer from a server that sends more than the range.
struct Enough {};

std::string text_member(const Json& object, const char* name) {
  const auto member = object.find(name);
  return member != object.end() && member->is_string() ? member->get<std::string>() : "";
}

std::optional<RemoteFile> read_entry(const Json& entry) {
  RemoteFile file{.path = text_member(entry, "path")};
  if (text_member(entry, "type") != "file" || !stays_inside(file.path)) return std::nullopt;
  const auto size = entry.find("size");
  if (size == entry.end() || !size->is_number_unsigned()) return std::nullopt;
  file.size = size->get<uint64_t>();
  const auto lfs = entry.find("lfs");
  const bool large = lfs != entry.end() && lfs->is_object();
  file.hash = text_member(large ? *lfs : entry, "oid");
  if (large && file.hash.starts_with('*')) {
    file.hash.clear();
  } else if (!is_hash(file.hash, large ? 64 : 40)) {
    return std::nullopt;
  }
  if (std::string shared = text_member(entry, "xetHash"); is_hash(shared, 64)) file.shared_hash = std::move(shared);
  return file;
}

std::optional<Url> next_page(const Response& response) {
  const std::string_view links = response.header("link");
  const size_t end = links.rfind('>', links.find("rel=\"next\""));
  const size_t start = links.rfind('<', end);
  if (links.find("rel=\"next\"") == std::string_view::npos || start >= end) return std::nullopt;
  // cpp-httplib has decoded the header, and in a query a bare plus would mean a space.
  std::string reference;
  for (const char c : links.substr(start + 1, end - start - 1)) reference += c == '+' ? "%2B" : std::string(1, c);
  return response.url.follow(reference);
}

}  // namespace

std::vector<std::string> Listing::paths() const {
  std::vector<std::string> result;
  result.reserve(files.size());
  for (const RemoteFile& file : files) result.push_back(file.path);
  return result;
}

Repository::Repository(std::string name, MessageSink note, std::function<void()> waiting)
    : name_(std::move(name)),
      note_(std::move(note)),
      waiting_(std::move(waiting)),
      endpoint_(endpoint()),
      token_(access_token()) {}

Listing Repository::list(std::string_view revision) const {
  std::string text;
  const auto parsed = [&] { return Json::parse(text, nullptr, /*allow_exceptions=*/false); };
  get_text(address(format_text("api/models/{}/revision/{}", name_, encode_step(revision))), text);
  Listing listing{.commit = text_member(parsed(), "sha")};
  if (!is_hash(listing.commit, 40)) refuse_answer();

  std::optional<Url> page = address(format_text("api/models/{}/tree/{}?recursive=true", name_, listing.commit));
  for (int pages = 0; page; ++pages) {
    if (pages == kMaxPages) refuse_answer();
    page = next_page(get_text(*page, text));
    const Json entries = parsed();
    if (!entries.is_array()) refuse_answer();
    for (const Json& entry : entries) {
      if (std::optional<RemoteFile> file = read_entry(entry)) listing.files.push_back(std::move(*file));
    }
  }
  return listing;
}

void Repository::fetch(std::string_view commit, const RemoteFile& file, Sink& sink, uint64_t end) const {
  Request request{.url = address(format_text("{}/resolve/{}/{}", name_, commit, encode_path(file.path)))};
  request.on_start = [&](const Response& response) {
    if (response.status == 200) return sink.clear();  // a server may ignore the range
    if (!response.header("content-range").starts_with(format_text("bytes {}-", sink.size()))) refuse_answer();
  };
  request.on_data = [&](std::string_view bytes) {
    if (bytes.size() > file.size - sink.size()) {
      sink.clear();
      throw Error("{} is longer than the hub says; check HF_ENDPOINT and any proxy", printable(file.path));
    }
    const uint64_t room = end - sink.size();
    sink.append(bytes.substr(0, room));
    if (bytes.size() > room) throw Enough();
  };

  uint64_t furthest = sink.size();
  for (int failures = 0; sink.size() < end;) {
    try {
      // Some file hosts refuse a request for a large file that has no range.
      request.range = format_text("bytes={}-{}", sink.size(), end < file.size ? std::to_string(end - 1) : "");
      get(request);
      if (sink.size() < end) {
        throw TransientError("{} arrives cut short; try again, which resumes the download", printable(file.path));
      }
    } catch (const Enough&) {
      return;
    } catch (const TransientError& error) {
      failures = sink.size() > furthest ? 1 : failures + 1;
      furthest = std::max(furthest, sink.size());
      if (!back_off(error, failures)) throw;
    }
  }
}

void Repository::refuse_access() const {
  throw InputError("{} does not let you download {}; if it is gated, accept its terms on its page and {}",
                   endpoint_.origin(), name_, token_.empty() ? "set HF_TOKEN" : "check HF_TOKEN");
}

Url Repository::address(std::string_view path) const {
  Url url = endpoint_;
  url.target += '/' + std::string(path);
  return url;
}

Response Repository::get(Request request) const {
  request.token = token_;
  request.token_origin = endpoint_.origin();
  Response response = http_send(request);
  const int status = response.status;
  if (response.succeeded()) return response;
  if (status == 408 || status == 429 || status >= 500) throw BusyError(response, seconds_to_wait(response));
  if (status == 407) throw InputError("the proxy wants a password; give it as http://USER:PASSWORD@HOST:PORT");

  const bool from_hub = response.url.origin() == endpoint_.origin();
  const std::string_view code = response.header("x-error-code");
  if (from_hub && (status == 403 || code == "GatedRepo")) refuse_access();
  if (from_hub && code == "RevisionNotFound") {
    throw InputError("{} has no such branch, tag or commit; check the address", name_);
  }
  // The hub answers 401 for a repository that does not exist, so as not to reveal the private ones.
  if (from_hub && (status == 401 || status == 404) && code != "EntryNotFound") {
    throw InputError("{} is neither a path here nor a repository that {} shows you; check the spelling, and {}", name_,
                     endpoint_.origin(), token_.empty() ? "set HF_TOKEN if it is private" : "that HF_TOKEN is valid");
  }
  throw Error("{} answers HTTP {} for a file of {}; try again later", response.url.origin(), status, name_);
}

Response Repository::get_text(const Url& url, std::string& text) const {
  const auto collect = [&](std::string_view bytes) {
    if (text.size() + bytes.size() > kMaxAnswerBytes) refuse_answer();
    text += bytes;
  };
  for (int failures = 1;; ++failures) {
    try {
      text.clear();
      return get({.url = url, .on_data = collect});
    } catch (const UnreachableError&) {
      throw;  // someone without a network should hear so at once
    } catch (const TransientError& error) {
      if (!back_off(error, failures)) throw;
    }
  }
}

// Waits before the next attempt, or returns false if there should be none.
bool Repository::back_off(const TransientError& error, int failures) const {
  const auto* busy = dynamic_cast<const BusyError*>(&error);
  const uint32_t asked = busy != nullptr ? busy->seconds : 0;
  if (failures >= kMaxAttempts || asked > kMaxPauseSeconds) return false;
  if (asked > 0 && note_) {
    note_(format_text("waiting {} s, as the hub asks{}", asked, token_.empty() ? "; HF_TOKEN raises its limits" : ""));
  }
  constexpr milliseconds kSlice(200);
  const milliseconds pause = std::max(milliseconds(asked * 1000), kFirstPause * (1 << (failures - 1)));
  for (milliseconds left = pause; left.count() > 0; left -= kSlice) {
    if (waiting_) waiting_();
    std::this_thread::sleep_for(std::min(left, kSlice));
  }
  return true;
}

void Repository::refuse_answer() const {
  throw Error("{} does not answer like a Hugging Face hub; check HF_ENDPOINT and any proxy", endpoint_.origin());
}

}  // namespace ridge::hub
