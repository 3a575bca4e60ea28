// What cannot be brought about through a socket. tests/oracle has the rest.

#include "server/service.h"

#include <gtest/gtest.h>

#include <future>

#include "runtime/generation.h"
#include "runtime/tiny_files.h"
#include "server/delivery.h"
#include "support/scratch_folder.h"
#include "text/bpe/definition.h"

namespace ridge::server {
namespace {

HttpRequest post(std::string path, std::string body) {
  return {.method = "POST", .path = std::move(path), .body = std::move(body), .client_left = [] { return false; }};
}

TEST(Service, AFailedModelFailsEveryOpenRequestAndThenHealth) {
  const test::ScratchFolder scratch;
  const std::filesystem::path file = scratch.path / "model.gguf";
  test::write_tiny_model(file, test::Tiny::Hybrid);
  ModelSettings settings;
  settings.load.device.choice = {DeviceChoice::Api::Cpu};
  settings.load.device.threads = 1;
  settings.load.context = 1 << 19;  // the model never stops, and would take hours to fill it
  settings.use = ManyClients{.cache_vram = 0};
  const auto recipe =
      std::make_shared<ModelRecipe>(ModelRecipe{.entry = {.path = file}, .settings = settings, .is_essential = true});
  std::promise<void> failed;
  ModelSet models({.most_requests = 8, .steward = {.observer = {.failed = [&] { failed.set_value(); }}}});
  models.load_first(recipe, {});
  const ServedModels served(hub::Catalogue(), nullptr, {{recipe}});
  Service service({.log = [](std::string_view) {}}, {served, models});

  const std::string body = R"({"messages": [{"content": "ab"}], "input": "ab", "stream": true})";
  const std::pair<const char*, const char*> signs[] = {{"/v1/chat/completions", R"(data: {"error":)"},
                                                       {"/v1/responses", "event: response.failed"},
                                                       {"/v1/messages", "event: error"},
                                                       {"/api/chat", R"({"error":)"}};
  std::vector<HttpResponse> open;
  for (const auto& [path, sign] : signs) open.push_back(service.answer(post(path, body)));
  EXPECT_EQ(service.answer({"GET", "/health"}).status, 200);
  AppendFile(file).append("more");
  failed.get_future().wait();

  for (size_t i = 0; i < open.size(); ++i) {
    std::string text;
    open[i].stream([&](std::string_view piece) { return !text.append(piece).empty() || piece.empty(); });
    EXPECT_NE(text.find("was changed while in use", text.find(signs[i].second)), std::string::npos) << text;
  }
  EXPECT_EQ(service.answer({"GET", "/health"}).status, 503);
  EXPECT_EQ(service.answer(post("/v1/chat/completions", body)).status, 503);
}

// It takes the five seconds after which an unstreamed reply starts to send spaces.
TEST(Delivery, ReportsTheEndIfASpaceCannotBeSent) {
  const Tokenizer tokenizer(BpeDefinition{.tokens = {"a", "b"}});
  const auto generation =
      std::make_shared<Generation>(Request(), Prepared(), tokenizer, SamplingSettings(), 2, nullptr);
  int ends = 0;
  Delivery::Route route{.client_left = [] { return false; }, .on_end = [&](const Outcome&) { ++ends; }};
  Delivery::whole(std::make_shared<Delivery>([&] { return std::make_unique<Reply>(generation); }, std::move(route)))
      .stream([](std::string_view) { return false; });
  EXPECT_EQ(ends, 1);
}

TEST(Reading, ThinkingIsSwitchedInTheTemplatesVariablesOrElseBesideThem) {
  const auto thinking = [](const Json& variables) {
    const Json body{{"messages", Json::list({"a"})}, {"enable_thinking", false}, {"chat_template_kwargs", variables}};
    return read_openai_chat(body, {}).request.thinking;
  };
  EXPECT_EQ(thinking({{"other", 1}}), std::optional(false));
  EXPECT_EQ(thinking({{"enable_thinking", true}}), std::optional(true));
}

TEST(Access, OnAPublicAddressAnyAddressWillDoButNotAnyName) {
  const Access access{.listening_host = "0.0.0.0", .hosts = {"Box.example"}};
  const auto refuses = [&](const char* host) { return access.check_site({.headers = {{"host", host}}}).has_value(); };
  for (const char* host : {"192.0.2.7:8080", "[2001:db8::1]:80", "localhost", "box.EXAMPLE:1"}) {
    EXPECT_FALSE(refuses(host)) << host;
  }
  for (const char* host : {"other.example", "127.0.0.1.example", "box.example.org", "face.cafe", "[x.example]"}) {
    EXPECT_TRUE(refuses(host)) << host;
  }
}

}  // namespace
}  // namespace ridge::server
