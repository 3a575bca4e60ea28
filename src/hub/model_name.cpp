#include "hub/model_name.h"

#include <array>

#include "base/error.h"
#include "base/letter_case.h"
#include "base/printable.h"
#include "base/split.h"
#include "hub/ascii.h"
#include "hub/file_names.h"
#include "hub/settings.h"

namespace ridge::hub {
namespace {

constexpr std::array<std::string_view, 3> kHosts{"hf.co", "huggingface.co", "www.huggingface.co"};

bool is_name(std::string_view name) {
  const auto is_edge = [](char c) { return c == '.' || c == '-'; };
  return !name.empty() && name.size() <= 96 && std::ranges::all_of(name, is_name_character) && !is_edge(name.front()) &&
         !is_edge(name.back()) && name.find("--") == std::string_view::npos &&
         name.find("..") == std::string_view::npos;
}

bool starts_with_host(std::string_view text) {
  return std::ranges::count(kHosts, lower_case(take_until(text, '/'))) > 0 && !text.empty();
}

// What follows the host, if that is the hub or the mirror in HF_ENDPOINT.
std::optional<std::string> path_on_hub(std::string_view address) {
  const std::optional<Url> url = Url::parse((starts_with_host(address) ? "https://" : "") + std::string(address));
  if (!url) return std::nullopt;
  if (std::ranges::count(kHosts, url->host) > 0) return url->target.substr(1);
  const Url mirror = endpoint();
  if (url->origin() != mirror.origin() || !url->target.starts_with(mirror.target + '/')) return std::nullopt;
  return url->target.substr(mirror.target.size() + 1);
}

std::optional<ModelName> parse_short(std::string_view text) {
  const std::string_view repository = take_until(text, ':');
  std::string_view rest = repository;
  if (!is_name(take_until(rest, '/')) || !is_name(rest)) return std::nullopt;
  // Ollama's tag for the default.
  return ModelName{std::string(repository), text == "latest" ? "" : std::string(text)};
}

// owner/repo[:quant], or owner/repo/{tree,blob,resolve,raw}/REVISION[/PATH], still encoded.
std::optional<ModelName> parse_path(std::string_view query) {
  std::string_view path = take_until(query, '?');
  if (path.ends_with('/')) path.remove_suffix(1);
  const std::string_view owner = take_until(path, '/');
  if (path.find(':') < path.find('/')) return parse_short(format_text("{}/{}", owner, decode_escapes(path)));
  std::optional<ModelName> name = parse_short(format_text("{}/{}", owner, take_until(path, '/')));
  if (!name) return std::nullopt;

  if (!path.empty()) {
    const std::string_view view = take_until(path, '/');
    if (view != "tree" && view != "blob" && view != "resolve" && view != "raw") return std::nullopt;
    name->revision = decode_escapes(take_until(path, '/'));
    if (!std::ranges::all_of(split(name->revision, '/'), is_name)) return std::nullopt;
    name->quant = decode_escapes(path) + (view == "tree" && !path.empty() ? "/" : "");
  }
  // A model's page links to each of its quantisations so.
  for (std::string_view value : split(query, '&')) {
    if (take_until(value, '=') == "show_file_info") name->quant = decode_escapes(value);
  }
  return name;
}

}  // namespace

bool ModelName::is_address(std::string_view text) {
  const std::string lower = lower_case(text);
  return lower.starts_with("http://") || lower.starts_with("https://") || starts_with_host(text);
}

std::optional<ModelName> ModelName::parse(std::string_view text) {
  if (is_address(text)) {
    const std::optional<std::string> path = path_on_hub(text);
    return path ? parse_path(*path) : std::nullopt;
  }
  // models/mine.gguf is a mistyped path, and the hub need not hear of it.
  const bool is_file = has_ending(text, kGgufEnding) || has_ending(text, ".safetensors") || is_hfq(text);
  return is_file && text.find(':') == std::string_view::npos ? std::nullopt : parse_short(text);
}

ModelName ModelName::require(std::string_view text) {
  if (std::optional<ModelName> name = parse(text)) return std::move(*name);
  if (const std::optional<Url> url = Url::parse(text); url && !path_on_hub(text)) {
    throw InputError("{} is not the Hugging Face hub; download the file yourself, or set HF_ENDPOINT if it is a mirror",
                     url->origin());
  }
  if (text.find('/') == std::string_view::npos) {
    throw InputError(
        "'{}' is not the name of a model on the hub, and Ridge does not download from Ollama's library; give it as "
        "owner/repo[:quant]",
        printable(text));
  }
  throw InputError("'{}' is not the name of a model on the hub; give it as owner/repo or owner/repo:quant",
                   printable(text));
}

}  // namespace ridge::hub
