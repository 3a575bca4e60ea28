// Messages that mention settings, and the errors that carry them.

#include "base/message.h"

#include <gtest/gtest.h>

#include "base/error.h"
#include "base/setting.h"

namespace ridge::test {
namespace {

std::string_view field_name(Setting setting) { return setting == Setting::Context ? "n_ctx" : "other"; }

TEST(Message, FormatsAsTheStandardDoes) {
  EXPECT_EQ(Message::format("{{{}}} {:.2f} {:>3}}}", "a", 0.5, 7).text(field_name), "{a} 0.50   7}");
  EXPECT_EQ(Message::format("{1:.2} {0} {1}", 1, std::string("{}x")).text(field_name), "{} 1 {}x");
}

TEST(Message, EachFrontEndNamesTheSettings) {
  const InputError error("{0} is too small; raise {0} or {1}", Setting::Context, Setting::Device);
  EXPECT_EQ(error.message().text(field_name), "n_ctx is too small; raise n_ctx or other");
  EXPECT_STREQ(error.what(), "the context size is too small; raise the context size or the device");
  EXPECT_EQ(message_of(error).text(field_name), error.message().text(field_name));
  EXPECT_EQ(message_of(std::runtime_error("plain")).text(field_name), "plain");
}

TEST(Message, TheCauseEndsWhereThePatternSaysAndNotInTheUsersText) {
  const Message inner = Message::format("'{}' passes {}; raise {}; or not", "a; b", Setting::Context, Setting::Device);
  EXPECT_EQ(inner.cause().text(field_name), "'a; b' passes n_ctx");
  const Message outer = Message::format("in {}, {}; give up", Setting::Device, inner);
  EXPECT_EQ(outer.text(field_name), "in other, 'a; b' passes n_ctx; raise other; or not; give up");
  EXPECT_EQ(outer.cause().text(field_name), "in other, 'a; b' passes n_ctx");
  EXPECT_EQ(Message::format("no remedy for {}", Setting::Context).cause().text(field_name), "no remedy for n_ctx");
}

}  // namespace
}  // namespace ridge::test
