#include "base/utf8.h"

#include <gtest/gtest.h>

#include <fstream>
#include <random>

#include "base/error.h"
#include "base/printable.h"
#include "base/text_file.h"
#include "support/scratch_folder.h"

namespace ridge {
namespace {

using namespace std::string_literals;

TEST(Utf8, EveryCharacterComesBack) {
  for (char32_t code = 0; code < 0x110100; code += code < 0x11000 ? 1 : 255) {
    std::string text;
    unicode::append(text, code);
    const bool exists = code <= 0x10FFFF && (code < 0xD800 || code > 0xDFFF);
    const unicode::Character character = unicode::decode(text, 0);
    ASSERT_TRUE(character.is_valid && character.size == text.size());
    ASSERT_EQ(uint32_t{character.code}, exists ? code : 0xFFFD);
  }
}

TEST(Utf8, AStreamGivesTheSameTextWhereverItIsCut) {
  constexpr std::string_view kBytes = "a\x80\x9F\xA0\xBF\xC0\xC3\xE0\xE4\xED\xF0\xF4\xFF";
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  for (int round = 0; round < 2000; ++round) {
    std::string whole, held, text;
    for (int i = 0; i < 8; ++i) {
      whole += kBytes[random() % kBytes.size()];
      held += whole.back();
      const std::string_view finished = unicode::without_unfinished_end(held);
      text += unicode::as_utf8(finished);
      held.erase(0, finished.size());
    }
    ASSERT_EQ(text + unicode::as_utf8(held), unicode::as_utf8(whole)) << printable(whole);
    ASSERT_TRUE(unicode::is_utf8(text));
  }
}

TEST(Printable, EscapesControlsAndStrayBytes) {
  EXPECT_EQ(printable("é\n\x1b\x7f\xC2\x9B\xC2\xA0\xE4\xB8z"), "é\\n\\x1b\\x7f\\xc2\\x9b\xC2\xA0\\xe4\\xb8z");
}

std::string read_back(const std::string& bytes) {
  const test::ScratchFolder folder;
  std::ofstream(folder.path / "text", std::ios::binary) << bytes;
  return read_text_file((folder.path / "text").string());
}

TEST(TextFile, AMarkNamesTheEncodingAndIsDropped) {
  EXPECT_EQ(read_back("\xEF\xBB\xBFé😀\r\n"), "é😀\r\n");
  EXPECT_EQ(read_back("\xFF\xFE\xE9\0\x3D\xD8\0\xDE\r\0\n\0"s), "é😀\r\n");
  EXPECT_EQ(read_back("\xFE\xFF\0\xE9\xD8\x3D\xDE\0\0\r\0\n"s), "é😀\r\n");
  for (const char* mark : {"\xEF\xBB\xBF", "\xFF\xFE", "\xFE\xFF"}) EXPECT_EQ(read_back(mark), "");
  EXPECT_EQ(read_back("na\xEFve"), "na\xEFve");
}

TEST(TextFile, AMarkBeforeAnythingButUtf16IsRefused) {
  for (const std::string& rest : {"x"s, "\x3D\xD8"s, "\x3D\xD8x\0"s, "\0\xDE"s, "\0\0x\0\0\0"s}) {
    EXPECT_THROW(read_back("\xFF\xFE" + rest), InputError);
  }
}

}  // namespace
}  // namespace ridge
