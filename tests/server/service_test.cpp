// What cannot be brought about through a socket. tests/oracle has the rest.

#include "server/service.h"

#include <gtest/gtest.h>

#include <future>

#include "backend/host/host_program.h"
#include "base/thread_pool.h"
#include "runtime/generation.h"
#include "server/delivery.h"
#include "support/small_model.h"
#include "text/bpe/definition.h"

namespace ridge::server {
namespace {

// Picks token 0 for ever, until it is lost.
class DoomedDevice final : public Backend {
 public:
  DeviceInfo device() const override { return {}; }
  std::vector<VariantInfo> variants(const Op& /*op*/) const override { return {}; }
  MemoryNeed memory_need(const Plan& /*plan*/, const LoadOptions& /*options*/) const override { return {}; }
  std::unique_ptr<Program> load(const Plan& plan, const LoadOptions& options) override {
    return std::make_unique<Doomed>(plan, options.capacity, loss.get_future());
  }

  std::promise<void> loss;

 private:
  class Doomed final : public HostProgram {
   public:
    Doomed(const Plan& plan, const Capacity& capacity, std::future<void> loss)
        : HostProgram(plan, capacity), loss_(std::move(loss)) {}

   private:
    void project(const Project& /*op*/, const Step& /*step*/) override {}
    void attend(const Attention& /*op*/, const Step& /*step*/) override {}
    void delta_net(const DeltaNet& /*op*/, const Step& /*step*/) override {}
    void mix_experts(const Mixture& /*op*/, const Step& /*step*/) override {}
    void layer_norm(const LayerNorm& /*op*/, const Step& /*step*/) override {}
    void activate(const Activate& /*op*/, const Step& /*step*/) override {}
    void attend_fully(const FullAttention& /*op*/, const Step& /*step*/) override {}
    ThreadPool& threads() override { return one_thread_; }
    std::vector<Candidates> pick(const Pick& /*op*/, const Step& step) override {
      if (++steps_ < 3) return {step.outputs.size(), {{Candidate{}}}};
      loss_.wait();
      throw Error("the GPU stopped responding");
    }

    ThreadPool one_thread_{1};
    std::future<void> loss_;
    int steps_ = 0;
  };
};

HttpRequest post(std::string path, std::string body) {
  return {.method = "POST", .path = std::move(path), .body = std::move(body), .client_left = [] { return false; }};
}

TEST(Service, ALostDeviceFailsEveryOpenRequestAndThenHealth) {
  const Plan plan = test::SmallModel::plan(test::SmallModel::Kind::Hybrid);
  DoomedDevice device;
  Engine engine(device, plan, {{.rows = 8, .context = 64, .pages = 3, .slots = 3}});
  std::promise<void> failed;
  const Prompter prompter(Tokenizer(BpeDefinition{.tokens = {"a", "b"}}),
                          ChatRenderer(ChatTemplate("{{ messages[0].content }}"), {}));
  const GeneratorSettings settings{.card = {.context = 64, .direct_sampling = {.temperature = 0}},
                                   .scheduler = {.queue = 8, .on_failure = [&] { failed.set_value(); }}};
  Service service({.log = [](std::string_view) {}}, std::make_shared<Generator>(engine, prompter, settings));

  const std::string body = R"({"messages": [{"content": "ab"}], "input": "ab", "stream": true})";
  const std::pair<const char*, const char*> signs[] = {{"/v1/chat/completions", R"(data: {"error":)"},
                                                       {"/v1/responses", "event: response.failed"},
                                                       {"/v1/messages", "event: error"},
                                                       {"/api/chat", R"({"error":)"}};
  std::vector<HttpResponse> open;
  for (const auto& [path, sign] : signs) open.push_back(service.answer(post(path, body)));
  EXPECT_EQ(service.answer({"GET", "/health"}).status, 200);
  device.loss.set_value();
  failed.get_future().wait();

  for (size_t i = 0; i < open.size(); ++i) {
    std::string text;
    open[i].stream([&](std::string_view piece) { return !text.append(piece).empty() || piece.empty(); });
    EXPECT_NE(text.find("the GPU stopped responding", text.find(signs[i].second)), std::string::npos) << text;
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
  Delivery::whole(std::make_shared<Delivery>(std::make_unique<Reply>(generation), std::move(route)))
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
