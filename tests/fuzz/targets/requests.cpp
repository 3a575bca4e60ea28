#include "backend/reference/reference_backend.h"
#include "base/utf8.h"
#include "fuzz/byte_tokenizer.h"
#include "fuzz/targets.h"
#include "server/content_coding.h"
#include "server/service.h"

namespace ridge::fuzz {
namespace {

constexpr uint32_t kContext = 2048;
constexpr uint32_t kWidth = 32;

constexpr std::string_view kTemplate = R"(
{%- for tool in tools or [] %}{{ tool | tojson }}{% endfor %}
{%- for message in messages %}<|im_start|>{{ message.role }}
{{ message.reasoning_content }}{{ message.content | trim }}
  {%- for call in message.tool_calls %}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>{% endfor %}<|im_end|>
{%- endfor %}
{%- if add_generation_prompt %}<|im_start|>assistant
{{ '<think>\n' if enable_thinking }}{% endif %})";

// A model without layers, whose replies are short since it likes its last token.
Plan babbler(uint32_t tokens) {
  const auto values = std::make_shared<std::vector<float>>(tokens * kWidth, 0.01F);
  std::fill(values->end() - kWidth, values->end(), 0.13F);
  const Matrix table{WeightType::F32, tokens, kWidth, reinterpret_cast<const std::byte*>(values->data()), values};
  PlanBuilder builder;
  const Slice outputs = builder.gather(builder.embed(table));
  builder.pick(builder.project(outputs, Norm{std::vector<float>(kWidth, 1), 1e-6F}, {{table}})[0]);
  return std::move(builder).finish();
}

struct Server {
  Tokenizer tokens = byte_tokenizer();
  Plan plan = babbler(tokens.size());
  std::unique_ptr<Backend> backend = make_reference_backend();
  Engine engine{*backend, plan, {{.rows = 512, .context = kContext, .pages = 64, .slots = 3}}};
  server::Service service{{.log = [](std::string_view) {}},
                          std::make_shared<Generator>(
                              engine, Prompter(tokens, ChatRenderer(ChatTemplate(kTemplate), {})),
                              GeneratorSettings{.card = {.context = kContext}, .seed = 1, .scheduler = {.queue = 64}})};
};

}  // namespace

// A path, a body, and the Host and Origin headers.
void request(std::string_view input) {
  static Server running;
  const auto [path, body, host, origin] = sections<4>(input);
  int patience = 20;
  server::HttpRequest http{.method = "POST", .path = std::string(path), .body = std::string(body), .client_left = [&] {
                             return --patience < 0;
                           }};
  if (!host.empty()) http.headers["host"] = host;
  if (!origin.empty()) http.headers["origin"] = origin;
  std::optional<server::HttpResponse> response = running.service.screen(http);
  if (!response) response = running.service.answer(http);
  require(response->status != 500, "bad input is never the server's failure");

  std::string text = response->body;
  if (response->stream) {
    response->stream([&](std::string_view piece) {
      text += piece;
      return true;
    });
  }
  require(unicode::is_utf8(text), "a response is UTF-8");
  if (response->content_type == "application/json" && patience >= 0) {
    require(Json::parse_object(text).is_object(), "a response is a JSON object");
  }
  if (response->status / 100 == 4 && patience >= 0) throw InputError("the request was refused; correct it");
}

// A Content-Encoding header, and a body.
void compressed_body(std::string_view input) {
  const auto [coding, body] = sections<2>(input);
  if (server::check_content_coding(coding)) throw InputError("the coding was refused; use another");
  std::optional<std::string> text;
  try {
    text = server::decompress(body, coding);
  } catch (const server::Refused& error) {
    require(error.refusal.status == 400 || error.refusal.status == 413, "a body is damaged or too large");
    throw InputError("the body was refused; compress it again");
  }
  if (!text) return;
  require(text->size() <= server::kLargestBody, "a body stays within its limit");
  if (2 * text->size() > server::kLargestBody) return;
  require(server::decompress(std::string(body).append(body), coding) == *text + *text, "streams in a row are all read");
}

}  // namespace ridge::fuzz
