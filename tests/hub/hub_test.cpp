#include <gtest/gtest.h>

#include "base/error.h"
#include "base/file_name_rules.h"
#include "hub/proxy.h"
#include "hub/selection.h"
#include "hub/url.h"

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

TEST(Url, WindowsSettingsChooseTheProxy) {
  const auto chosen = [](const char* address, const char* servers, const char* exceptions = "") {
    const std::optional<Url> proxy = proxy_for(*Url::parse(address), {servers, exceptions});
    return proxy ? proxy->origin() : "none";
  };
  EXPECT_EQ(chosen("https://hub.test", ""), "none");
  EXPECT_EQ(chosen("https://hub.test", "Proxy.test:3128"), "http://proxy.test:3128");
  EXPECT_EQ(chosen("https://hub.test", "http=a.test:1;https=b.test:2;socks=c.test:3"), "http://b.test:2");
  EXPECT_EQ(chosen("http://hub.test", "https=b.test:2 http=http://a.test:1"), "http://a.test:1");
  EXPECT_EQ(chosen("https://hub.test", "http=a.test:1"), "none");
  EXPECT_THROW(chosen("https://hub.test", "socks=c.test:3"), InputError);

  for (const char* list :
       {"*", "*.hub.test", "a; FILES.*.test", "files.hub.test:443", "*.*.*", "https://files.hub.test"}) {
    EXPECT_EQ(chosen("https://files.hub.test", "p:1", list), "none") << list;
  }
  for (const char* list :
       {";", "hub.test", "<local>", "*.hub", "files.hub.test:80", "*.*.*.*", "files.hub.test*test"}) {
    EXPECT_EQ(chosen("https://files.hub.test", "p:1", list), "http://p:1") << list;
  }
  EXPECT_EQ(chosen("https://mirror", "p:1", "<local>"), "none");
  EXPECT_EQ(chosen("http://localhost:8080", "p:1"), "none");
  EXPECT_EQ(chosen("http://localhost:8080", "p:1", "<-loopback>"), "http://p:1");
}

TEST(FileNames, WindowsForbidsSome) {
  for (const char* path :
       {"m.gguf", "Q8_0/two words#1.gguf", "модель.gguf", "console.gguf", "com10.gguf", "m.nul", "com"}) {
    EXPECT_TRUE(windows_allows_name(path)) << path;
  }
  for (const char* path :
       {"C:m.gguf", "m:q4.gguf", "a\\m.gguf", "m?.gguf", "m*", "<m>", "a|b", "\"m\"", "m\t", "a./m.gguf", ".. /m.gguf",
        "NUL", "aux/m.gguf", "con.Q4_0.gguf", "nul .gguf", "Com1.gguf", "lpt².gguf"}) {
    EXPECT_FALSE(windows_allows_name(path)) << path;
  }
}

TEST(ModelName, PathsAreNotRepositories) {
  EXPECT_EQ(ModelName::parse("unsloth/Qwen3.5-9B-GGUF:Q4_K_M")->repository, "unsloth/Qwen3.5-9B-GGUF");
  EXPECT_EQ(ModelName::parse("a/b.gguf:sub/c.gguf")->quant, "sub/c.gguf");
  for (const char* text : {"", "a", "a/", "/a", "./a", "../a", "a/..", "a/b/c", "a/b.gguf", "~/a", "a--b/c", "a/b c",
                           "C:/a", "C:a/b", "a\\b", "a/b\\..\\c", "//a/b"}) {
    EXPECT_FALSE(ModelName::parse(text)) << text;
  }
}

TEST(ModelName, AddressesNameARevisionAndAFile) {
  const auto read = [](const char* text) {
    const std::optional<ModelName> name = ModelName::parse(text);
    return name ? format_text("{} {} {}", name->repository, name->revision, name->quant) : "refused";
  };
  for (const char* text : {"hf.co/a/b", "HF.co/a/b:latest", "https://www.huggingface.co/a/b/", "hf.co/a/b/tree/main",
                           "https://huggingface.co/a/b?library=x#usage"}) {
    EXPECT_EQ(read(text), "a/b main ") << text;
  }
  EXPECT_EQ(read("huggingface.co/a/b:sub/c d.gguf"), "a/b main sub/c d.gguf");
  EXPECT_EQ(read("hf.co/a/b/tree/v2/Q8_0"), "a/b v2 Q8_0/");
  EXPECT_EQ(read("hf.co/a/b/resolve/refs%2Fpr%2F1/c%2Bd.gguf?download=true"), "a/b refs/pr/1 c+d.gguf");
  EXPECT_EQ(read("hf.co/a/b?show_file_info=c.gguf"), "a/b main c.gguf");
  for (const char* text : {"hf.co/a", "hf.co/datasets/a/b", "hf.co/a/b/discussions/1", "hf.co/a/b/tree",
                           "hf.co/a/b/blob/..%2F..%2Fx/c.gguf", "https://hf.co.other.test/a/b", "models/m.mq4-xt"}) {
    EXPECT_EQ(read(text), "refused") << text;
  }
}

TEST(Selection, AUdFileStandsInForThePlainOne) {
  Paths paths{"b-Q4_0.gguf", "b-Q8_0.gguf", "b-UD-Q4_K_XL.gguf", "cloud-Q6_K.gguf"};
  EXPECT_EQ(choose_file({"a/b"}, paths), Paths{"b-UD-Q4_K_XL.gguf"});
  EXPECT_EQ(choose_file({"a/b", "q4_k_xl"}, paths), Paths{"b-UD-Q4_K_XL.gguf"});
  EXPECT_THROW(choose_file({"a/b", "UD-Q6_K"}, paths), InputError);
  paths.emplace_back("b-UD-Q4_K_M.gguf");
  EXPECT_EQ(choose_file({"a/b"}, paths), Paths{"b-UD-Q4_K_M.gguf"});
  paths.emplace_back("b-Q4_K_M.gguf");
  EXPECT_EQ(choose_file({"a/b", "Q4_K_M"}, paths), Paths{"b-Q4_K_M.gguf"});
  EXPECT_EQ(better_matches({"a/b", "Q6_K"}, "UD-Q6_K/b-UD-Q6_K.gguf", Wanted::Model), Paths{"Q6_K/b-Q6_K.gguf"});
}

TEST(Selection, ACompanionIsNeverTheModel) {
  for (const char* companion : {"dflash-b-Q4_0.gguf", "b-EAGLE3-Q4_0.gguf", "b.dspark.Q4_0.gguf", "b-mtp-Q4_0.gguf",
                                "MTP/b-Q4_0.gguf", "b-dflash-mq4.hfq", "b.mtp", "b-BF16.imatrix.gguf", "b.imatrix"}) {
    const Paths paths{companion, "b-IQ4_XS.gguf"};
    EXPECT_EQ(choose_file({"a/b"}, paths), Paths{"b-IQ4_XS.gguf"}) << companion;
    EXPECT_THROW(choose_file({"a/b", "Q4_0"}, paths), InputError) << companion;
    EXPECT_EQ(choose_file({"a/b", companion}, paths), Paths{companion});
  }
  EXPECT_THROW(choose_file({"a/b"}, Paths{"dflash-b-Q4_0.gguf"}), InputError);
}

TEST(Selection, AModelMayMentionItsHeadOrItsMatrix) {
  for (const char* model : {"b-MTP-Q4_K_M.gguf", "b-Q4_K_M-imatrix.gguf", "b-imatrix-UD-Q4_K_M.gguf"}) {
    EXPECT_EQ(choose_file({"a/b"}, Paths{model, "mmproj-F16.gguf"}), Paths{model});
  }
}

TEST(Selection, ADraftHeadIsChosenAmongHeads) {
  const Paths paths{"b-Q4_0.gguf", "b-Q8_0.gguf", "dflash-b-Q8_0.gguf", "mtp-b-Q4_0.gguf", "mtp-b-Q8_0.gguf"};
  EXPECT_EQ(choose_file({"a/b"}, paths, Wanted::DraftHead), Paths{"mtp-b-Q8_0.gguf"});
  EXPECT_EQ(choose_file({"a/b", "q4_0"}, paths, Wanted::DraftHead), Paths{"mtp-b-Q4_0.gguf"});
  EXPECT_THROW(choose_file({"a/b"}, Paths{"b-Q8_0.gguf"}, Wanted::DraftHead), InputError);
}

TEST(Selection, HipfireNamesItsQuantisationsByTheirEndings) {
  for (const std::string ending : {"mq4-xt", "mq4-xts", "mq4-pro", "mq4r", "mq4p", "mq3", "mq5", "mfp4", "hf6"}) {
    const Paths paths{"b-3.8." + ending, "b-3.8.mq4", "b-3.8.mq4.triattn.bin"};
    EXPECT_EQ(choose_file({"a/b", ending}, paths), Paths{paths[0]});
    EXPECT_EQ(choose_file({"a/b"}, paths), Paths{paths[1]});
  }
  EXPECT_EQ(choose_file({"a/b"}, Paths{"b.mq2", "b.mq4p", "b.mtp"}), Paths{"b.mq4p"});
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
