#include "engine/cache/state_folder.h"
#include "fuzz/targets.h"
#include "runtime/prompt/spelling_store.h"
#include "support/scratch_folder.h"
#include "tune/record.h"

namespace ridge::fuzz {

// The input takes the place of a file that was saved.
void saved_state(std::string_view input) {
  static const test::ScratchFolder scratch;
  static const auto open = [] { return StateFolder(scratch.path, Digest().then("model"), [](const Message&) {}); };
  static const StateKey key{.tokens = std::vector<uint32_t>(kPageTokens, 7)};
  static const auto saved = std::make_shared<const std::vector<std::byte>>(16, std::byte{1});
  static const std::filesystem::path file = [] {
    open().write(key, saved);
    return std::ranges::max(std::vector<std::filesystem::path>(std::filesystem::directory_iterator(scratch.path), {}),
                            {}, &std::filesystem::path::has_extension);
  }();

  scratch.write(file, input);
  StateFolder folder = open();
  require(folder.directory().bytes() == input.size(), "every file is counted");
  const StateBytes found = folder.read(key, saved->size());
  if (!found) throw InputError("the state is damaged; read its tokens again");
  require(*found == *saved, "a damaged state is never used");
}

// The input follows a record that was saved.
void saved_spellings(std::string_view input) {
  static const test::ScratchFolder scratch;
  const SpellingFile file{scratch.path, Digest().then("model"), 1 << 20};
  const Spelling first{.tokens = {1, 2}}, second{.tokens = {3}};
  scratch.write(file.path().filename(), "");
  SpellingStore(file).add(first);
  AppendFile(file.path()).append(input);
  SpellingStore(file).add(second);
  const auto found = SpellingStore(file).find({});
  require(found.size() == 2 && *found[0].spelling == first && *found[1].spelling == second,
          "damage loses nothing else");
}

void tuning_record(std::string_view input) {
  const std::optional<Record> record = parse_record(input);
  if (!record) throw InputError("the record is damaged; tune again");
  for (const auto& [name, shape] : record->shapes) {
    for (const VariantChoice& choice : shape.ranges()) {
      const double seconds = shape.chosen_seconds(choice);
      require(seconds > 0 && std::isfinite(seconds), "a choice has a time");
    }
  }
  const std::string text = to_text(*record);
  const std::optional<Record> again = parse_record(text);
  require(again && to_text(*again) == text, "what is written reads back the same");
}

}  // namespace ridge::fuzz
