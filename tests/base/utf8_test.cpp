#include "base/utf8.h"

#include <gtest/gtest.h>

#include <fstream>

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

TEST(Utf8, OnlyAnEndThatCanBeCompletedIsUnfinished) {
  for (const char* end : {"\xC3", "\xE4\xB8", "\xF0", "\xF0\x9F\x98"}) {
    EXPECT_EQ(unicode::without_unfinished_end("é"s + end), "é");
  }
  for (const char* whole : {"", "😀", "\x80", "\xC0", "\xE0\x80", "\xED\xA0", "\xF4\x90", "\xF5"}) {
    EXPECT_EQ(unicode::without_unfinished_end(whole), whole);
  }
}

TEST(Printable, EscapesControlsAndStrayBytes) {
  EXPECT_EQ(printable("é\n\x1b\x7f\xC2\x9B\xC2\xA0\xE4\xB8z"), "é\\n\\x1b\\x7f\\xc2\\x9b\xC2\xA0\\xe4\\xb8z");
}

std::string read_back(const std::string& bytes) {
  const test::ScratchFolder folder;
  std::ofstream(folder.path / "text", std::ios::binary) << bytes;
  return read_text_file(folder.path / "text");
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
