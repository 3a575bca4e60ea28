#include "hub/settings.h"

#include "base/environment.h"
#include "base/error.h"
#include "base/letter_case.h"
#include "base/mapped_file.h"
#include "hub/ascii.h"

namespace ridge::hub {
namespace {

namespace fs = std::filesystem;

std::optional<fs::path> home_folder() {
  if (std::optional<fs::path> path = path_variable("HF_HOME")) return path;
  if (const std::optional<fs::path> path = path_variable("XDG_CACHE_HOME")) return *path / "huggingface";
  if (const std::optional<fs::path> path = path_variable("HOME")) return *path / ".cache" / "huggingface";
  return std::nullopt;
}

// What `hf auth login` saved.
std::string saved_token() {
  std::optional<fs::path> path = path_variable("HF_TOKEN_PATH");
  if (const std::optional<fs::path> home = home_folder(); home && !path) path = *home / "token";
  std::error_code ignored;
  return path && fs::is_regular_file(*path, ignored) ? std::string(MappedFile(*path).text()) : "";
}

}  // namespace

fs::path with_home(std::string_view path) {
  const std::optional<std::string> home = environment_variable("HOME");
  return home && path.starts_with("~/") ? fs::path(*home) / path.substr(2) : path;
}

std::optional<fs::path> path_variable(const char* name) {
  const std::optional<std::string> value = environment_variable(name);
  return value ? std::optional(with_home(*value)) : std::nullopt;
}

fs::path cache_folder() {
  for (const char* name : {"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}) {
    if (const std::optional<fs::path> path = path_variable(name)) return *path;
  }
  if (const std::optional<fs::path> home = home_folder()) return *home / "hub";
  throw InputError("there is no home folder to keep models in; set HF_HOME");
}

bool offline() {
  const std::string value = lower_case(environment_variable("HF_HUB_OFFLINE").value_or(""));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

Url endpoint() {
  std::optional<Url> url = Url::parse(trimmed(environment_variable("HF_ENDPOINT").value_or("https://huggingface.co")));
  if (!url) throw InputError("HF_ENDPOINT is not a web address; give it as https://HOST, or unset it");
  url->target.resize(url->target.find_last_not_of('/') + 1);
  return *url;
}

std::string access_token() {
  const std::optional<std::string> given = environment_variable("HF_TOKEN");
  std::string token(trimmed(given ? *given : saved_token()));
  if (!std::ranges::all_of(token, is_visible)) {
    throw InputError("the Hugging Face token holds characters that no token has; copy it into HF_TOKEN again");
  }
  return token;
}

}  // namespace ridge::hub
