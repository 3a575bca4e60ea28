#include "hub/catalogue_entry.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "hub/ascii.h"

namespace ridge::hub {

std::string_view store_name(Store store) {
  constexpr std::string_view kNames[] = {"path", "Hugging Face", "Ollama", "LM Studio"};
  return kNames[static_cast<size_t>(store)];
}

std::pair<std::string_view, std::string_view> split_message(std::string_view value) {
  const std::string_view role = take_until(value, ':');
  return {role, value.substr(value.starts_with(' ') ? 1 : 0)};
}

const StoredSetting* CatalogueEntry::setting(std::string_view key) const {
  const auto found = std::ranges::find(settings, key, &StoredSetting::key);
  return found == settings.end() ? nullptr : &*found;
}

// They are kept sorted, so that equal settings compare equal wherever they came from.
void CatalogueEntry::set(StoredSetting setting) {
  auto place = std::ranges::lower_bound(settings, setting.key, {}, &StoredSetting::key);
  if (place != settings.end() && place->key == setting.key) place = settings.erase(place);
  settings.insert(place, std::move(setting));
}

void CatalogueEntry::require_usable() const {
  if (!refusal.empty()) throw InputError("{}", refusal);
}

}  // namespace ridge::hub
