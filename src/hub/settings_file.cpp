#include "hub/settings_file.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/links.h"
#include "base/operating_system.h"
#include "base/printable.h"
#include "base/split.h"
#include "base/text_file.h"
#include "base/user_folders.h"
#include "base/utf8.h"
#include "hub/ascii.h"
#include "hub/name_matching.h"
#include "hub/toml_library.h"

namespace ridge::hub {
namespace {

namespace fs = std::filesystem;

constexpr size_t kLargestFile = size_t{1} << 20;
constexpr size_t kLongestAlias = 200;
constexpr ptrdiff_t kMostDotsInLine = 2000;  // the library recurses once for each part of a dotted key
constexpr std::string_view kBackslashRemedy = R"(put a path with backslashes in single quotes: 'D:\models\mine.gguf')";

using Member = std::pair<const toml::key*, const toml::node*>;

// A table is sorted by key, but the first error should be the one that is reported.
std::vector<Member> in_line_order(const toml::table& table) {
  std::vector<Member> members;
  for (const auto& [key, value] : table) members.emplace_back(&key, &value);
  std::ranges::stable_sort(members, {}, [](const Member& member) { return member.first->source().begin.line; });
  return members;
}

class Reader {
 public:
  explicit Reader(const fs::path& file) : name_(printable_path(file)), file_{.folder = file.parent_path()} {}

  SettingsFile read(std::string_view text) && {
    const toml::table root = parse(text);
    for (const auto& [key, value] : in_line_order(root)) {
      if (!value->is_table() || (*key != "aliases" && *key != "models")) {
        throw InputError(
            "{}: '{}' is not known here; put aliases under [aliases], and settings under [models.\"NAME\"]",
            place(*key), printable(key->str()));
      }
      for (const auto& [name, member] : in_line_order(*value->as_table()))
        *key == "aliases" ? read_alias(*name, *member) : read_section(*name, *member);
    }
    refuse_chains();
    return std::move(file_);
  }

 private:
  std::string place(size_t line) const { return format_text("{}, line {}", name_, line); }
  std::string place(const toml::key& key) const { return place(key.source().begin.line); }

  toml::table parse(std::string_view text) const {
    if (text.size() > kLargestFile)
      throw InputError("{} holds more than {}; shorten it", name_, format_bytes(kLargestFile));
    size_t line = 1;
    for (std::string_view rest = text; !rest.empty(); ++line) {
      const std::string_view words = take_until(rest, '\n');
      if (std::ranges::count(words, '.') > kMostDotsInLine)
        throw InputError("{}: the line is too long; break it up", place(line));
      if (!unicode::is_utf8(words)) throw InputError("{} is not UTF-8; save the file in that encoding", place(line));
    }
    try {
      return toml::parse(text);
    } catch (const toml::parse_error& error) {
      const size_t number = error.source().begin.line;
      const std::vector<std::string_view> lines = split(text, '\n');
      const bool has_backslash = number - 1 < lines.size() && lines[number - 1].find('\\') != std::string_view::npos;
      throw InputError("{} is not TOML ({}); correct it, and {}", place(number), printable(error.description(), 200),
                       has_backslash ? kBackslashRemedy : "put any text, and any name with . : or /, in quotes");
    }
  }

  void read_alias(const toml::key& key, const toml::node& target) {
    const std::string name(key.str());
    if (target.value_or(std::string()).empty()) {
      throw InputError("{}: the alias '{}' names no model; write it as \"NAME\" = \"MODEL\"", place(key),
                       printable(name));
    }
    if (folded_name(name).empty() || name.size() > kLongestAlias || !std::ranges::all_of(name, is_visible)) {
      throw InputError(
          "{}: '{}' cannot be an alias; use up to {} letters, digits and punctuation marks, without spaces", place(key),
          printable(name), kLongestAlias);
    }
    if (!alias_names_.insert(folded_name(name)).second)
      throw InputError("{}: the alias '{}' differs from another only in spelling; remove one", place(key), name);
    refuse_escaped_path(target.value_or(std::string()), place(key));
    file_.aliases.push_back({name, target.value_or(std::string()), place(key)});
  }

  void refuse_chains() const {
    for (const auto& [name, target, where] : file_.aliases) {
      if (folded_name(target) == folded_name(name) || !alias_names_.contains(folded_name(target))) continue;
      throw InputError("{}: the alias '{}' names another alias; give the model's own name", where, name);
    }
  }

  void read_section(const toml::key& name, const toml::node& settings) {
    if (!settings.is_table() || name.empty()) {
      throw InputError("{}: '{}' belongs to no model; put it under [models.\"NAME\"]", place(name),
                       printable(name.str()));
    }
    refuse_escaped_path(name.str(), place(name));
    SettingsFile::Section section{.model = std::string(name.str()), .place = place(name)};
    for (const auto& [key, value] : in_line_order(*settings.as_table())) {
      if (value->is_table()) {
        throw InputError("{}: '{}' is a table and no setting; put a name with dots in quotes: [models.\"{}.{}\"]",
                         place(*key), printable(key->str()), printable(name.str()), printable(key->str()));
      }
      StoredSetting setting{.key = std::string(key->str()), .place = place(*key)};
      if (const toml::array* list = value->as_array()) {
        for (const toml::node& item : *list) setting.values.push_back(as_typed(*key, item));
      } else {
        setting.values.push_back(as_typed(*key, *value));
      }
      section.settings.push_back(std::move(setting));
    }
    file_.sections.push_back(std::move(section));
  }

  std::string as_typed(const toml::key& key, const toml::node& value) const {
    if (const auto* text = value.as_string()) return text->get();
    if (const auto* whole = value.as_integer()) return std::to_string(whole->get());
    if (const auto* real = value.as_floating_point()) return format_text("{}", real->get());
    if (const auto* flag = value.as_boolean()) return flag->get() ? "true" : "false";
    throw InputError("{}: '{}' cannot have such a value; give text, a number, true or false", place(key),
                     printable(key.str()));
  }

  std::string name_;
  SettingsFile file_;
  std::set<std::string> alias_names_;  // folded
};

bool is_present(const fs::path& path) {
  std::error_code ignored;
  return is_link(path) || fs::exists(path, ignored);
}

std::optional<fs::path> usual_file() {
  const fs::path folder = own_settings_folder();
  if (folder.empty()) return std::nullopt;
  fs::path file = folder / "models.toml";
  if (is_present(file)) return file;
  // Notepad adds this ending, and Explorer hides it.
  if (const fs::path misnamed = fs::path(file) += ".txt"; is_windows() && is_present(misnamed))
    throw InputError("{} has an ending too many; rename it to models.toml, or remove it", printable_path(misnamed));
  return std::nullopt;
}

}  // namespace

std::optional<fs::path> SettingsFile::existing_path(std::string_view text) const {
  const fs::path path = (folder / with_home(text)).make_preferred();
  std::error_code ignored;
  return fs::exists(path, ignored) ? std::optional(path) : std::nullopt;
}

void refuse_escaped_path(std::string_view path, const std::string& place) {
  if (path.find_first_of("\b\t\n\f\r") == std::string_view::npos) return;
  throw InputError("{}: a backslash in double quotes starts an escape, which makes this {}; {}", place, printable(path),
                   kBackslashRemedy);
}

SettingsFile parse_settings(std::string_view text, const fs::path& file) { return Reader(file).read(text); }

SettingsFile read_settings_file(fs::path file) {
  if (file.empty()) file = usual_file().value_or("");
  return file.empty() ? SettingsFile() : parse_settings(read_text_file(file.string()), file);
}

}  // namespace ridge::hub
