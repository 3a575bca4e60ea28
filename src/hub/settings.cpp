#include "hub/settings.h"

#include "base/environment.h"
#include "base/error.h"
#include "base/letter_case.h"
#include "base/operating_system.h"
#include "base/text_file.h"
#include "base/user_folders.h"
#include "hub/ascii.h"

namespace ridge::hub {
namespace {

namespace fs = std::filesystem;

// It is in the same place on Windows.
std::optional<fs::path> hub_home() {
  if (std::optional<fs::path> path = path_variable("HF_HOME")) return path;
  if (const std::optional<fs::path> path = path_variable("XDG_CACHE_HOME")) return *path / "huggingface";
  if (const fs::path home = home_folder(); !home.empty()) return home / ".cache" / "huggingface";
  return std::nullopt;
}

// What `hf auth login` saved.
std::string saved_token() {
  std::optional<fs::path> path = path_variable("HF_TOKEN_PATH");
  if (const std::optional<fs::path> home = hub_home(); home && !path) path = *home / "token";
  std::error_code ignored;
  return path && fs::is_regular_file(*path, ignored) ? read_text_file(path->string()) : "";
}

bool is_switched_on(const char* name) {
  const std::string value = lower_case(trimmed(environment_variable(name).value_or("")));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

}  // namespace

std::optional<fs::path> path_variable(const char* name) {
  std::optional<std::string> value = environment_variable(name);
  if (!value) return std::nullopt;
  // cmd's `set NAME="D:\my models"` keeps the quotes, which no name on Windows can hold.
  if (is_windows()) std::erase(*value, '"');
  return fs::path(with_home(*value)).make_preferred();
}

fs::path cache_folder() {
  for (const char* name : {"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}) {
    if (const std::optional<fs::path> path = path_variable(name)) return *path;
  }
  if (const std::optional<fs::path> home = hub_home()) return *home / "hub";
  throw InputError("there is no home folder to keep models in; set HF_HOME");
}

bool offline() { return is_switched_on("HF_HUB_OFFLINE"); }

// Few Windows users may make them.
bool uses_symbolic_links() { return !is_windows() && !is_switched_on("HF_HUB_DISABLE_SYMLINKS"); }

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
