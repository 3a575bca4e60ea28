#include <gtest/gtest.h>

#include "base/error.h"
#include "format/hub/selection.h"
#include "format/hub/url.h"

namespace ridge::hub {
namespace {

using Paths = std::vector<std::string>;

std::string spelt(const std::optional<Url>& url) { return url ? url->origin() + url->target : "refused"; }

TEST(Url, TheOriginIsTheRealHost) {
  EXPECT_EQ(spelt(Url::parse("HTTPS://Hub.Test:443")), "https://hub.test/");
  EXPECT_EQ(spelt(Url::parse("https://hub.test@other.test/a")), "https://other.test/a");
  EXPECT_EQ(spelt(Url::parse("https://other.test#@hub.test")), "https://other.test/");
  EXPECT_EQ(spelt(Url::parse("http://[::1]:8080?a b\r\n")), "http://[::1]:8080/?a%20b%0D%0A");
  for (const char* text : {"", "hub.test", "file:///a", "https:/a", "https://", "https://a:0", "https://a:65536",
                           "https://a:1x", "https://a\r\nb", "https://a\\b", "http://[::1"}) {
    EXPECT_EQ(spelt(Url::parse(text)), "refused") << text;
  }
}

TEST(Url, FollowsEveryFormOfReference) {
  const Url base = *Url::parse("https://hub.test/a/b?c=/d");
  EXPECT_EQ(spelt(base.follow("/x?y=http://z")), "https://hub.test/x?y=http://z");
  EXPECT_EQ(spelt(base.follow("x")), "https://hub.test/a/x");
  EXPECT_EQ(spelt(base.follow("?e")), "https://hub.test/a/b?e");
  EXPECT_EQ(spelt(base.follow("//files.test/x")), "https://files.test/x");
  EXPECT_EQ(spelt(base.follow("http://files.test:81/x")), "http://files.test:81/x");
  EXPECT_EQ(spelt(base.follow("ftp://files.test/x")), "refused");
  EXPECT_EQ(spelt(base.follow("")), "refused");
}

TEST(Url, NoProxyMatchesWholeLabels) {
  const Url url = *Url::parse("https://files.hub.test");
  for (const char* list : {"*", "hub.test", ".hub.test", "*.hub.test", "a, FILES.hub.test", "hub.test:443"}) {
    EXPECT_TRUE(bypasses_proxy(url, list)) << list;
  }
  for (const char* list : {"", ",", ".", "ub.test", "hub", "hub.test:80"}) {
    EXPECT_FALSE(bypasses_proxy(url, list)) << list;
  }
  EXPECT_TRUE(bypasses_proxy(*Url::parse("http://[::1]:81"), "::1"));
}

TEST(ModelName, PathsAreNotRepositories) {
  EXPECT_EQ(ModelName::parse("unsloth/Qwen3.5-9B-GGUF:Q4_K_M")->repository, "unsloth/Qwen3.5-9B-GGUF");
  EXPECT_EQ(ModelName::parse("a/b.gguf:sub/c.gguf")->quant, "sub/c.gguf");
  for (const char* text : {"", "a", "a/", "/a", "./a", "../a", "a/..", "a/b/c", "a/b.gguf", "~/a", "a--b/c", "a/b c"}) {
    EXPECT_FALSE(ModelName::parse(text)) << text;
  }
}

TEST(Selection, TheDefaultIsTheUsualQuantisationThenTheFolder) {
  const ModelName name{"a/b"};
  Paths paths{"mmproj-Q4_K_M.gguf", "mtp-b-Q4_K_M.gguf", "b.gguf"};
  EXPECT_EQ(choose_file(name, paths), Paths{"b.gguf"});
  paths.emplace_back("b-fp16.gguf");
  EXPECT_EQ(choose_file(name, paths), Paths{"b-fp16.gguf"});
  paths.insert(paths.end(), {"config.json", "model.safetensors"});
  EXPECT_EQ(choose_file(name, paths), Paths{});
  paths.emplace_back("b_q8_0.gguf");
  EXPECT_EQ(choose_file(name, paths), Paths{"b_q8_0.gguf"});
  paths.emplace_back("b-BF16.i1-Q4_K_M.gguf");
  EXPECT_EQ(choose_file(name, paths), Paths{"b-BF16.i1-Q4_K_M.gguf"});
}

TEST(Selection, AWholeFileStandsForItsParts) {
  const ModelName name{"a/b", "Q8_0"};
  Paths paths{"Q8_0/b-00002-of-00002.gguf"};
  EXPECT_EQ(choose_file(name, paths), (Paths{"Q8_0/b-00001-of-00002.gguf", "Q8_0/b-00002-of-00002.gguf"}));
  paths.emplace_back("Q8_0/b.gguf");
  EXPECT_EQ(choose_file(name, paths), Paths{"Q8_0/b.gguf"});
}

TEST(Selection, NeverGuessesBetweenModels) {
  const Paths paths{"small/b-Q4_0.gguf", "large/b-Q4_0.gguf", "b-IQ4_XS.gguf"};
  EXPECT_THROW(choose_file({"a/b", "Q4_0"}, paths), InputError);
  EXPECT_THROW(choose_file({"a/b", "Q4_XS"}, paths), InputError);
  EXPECT_EQ(choose_file({"a/b", "large/b-Q4_0.gguf"}, paths), Paths{"large/b-Q4_0.gguf"});
}

}  // namespace
}  // namespace ridge::hub
