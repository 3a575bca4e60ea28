#include "base/utf8.h"
#include "fuzz/byte_tokenizer.h"
#include "fuzz/targets.h"
#include "server/content_coding.h"
#include "server/routes.h"
#include "server/service.h"
#include "support/gguf_file.h"
#include "support/scratch_folder.h"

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

// Returns its size.
uint32_t add_vocabulary(test::GgufFile& file) {
  constexpr int32_t kPlain = 1, kControl = 3, kAdded = 4;
  BpeDefinition vocabulary = byte_vocabulary();
  std::vector<int32_t> types(vocabulary.tokens.size(), kPlain);
  for (const auto& token : vocabulary.added) {
    vocabulary.tokens[token.id] = token.text;
    types[token.id] = token.is_control ? kControl : kAdded;
  }
  file.add_text("tokenizer.ggml.model", "gpt2");
  file.add_text("tokenizer.ggml.pre", "qwen2");
  file.add_texts("tokenizer.ggml.tokens", vocabulary.tokens);
  file.add_integers("tokenizer.ggml.token_type", types);
  file.add_texts("tokenizer.ggml.merges", {"1 0"});
  file.add_whole("tokenizer.ggml.eos_token_id", types.size() - 1);
  file.add_text("tokenizer.chat_template", kTemplate);
  return types.size();
}

// A model whose one layer does nothing, and whose replies are short since it likes its last token.
SharedRecipe babbler(const std::filesystem::path& path) {
  test::GgufFile file;
  file.add_text("general.architecture", "llama");
  file.add_whole("llama.block_count", 1);
  file.add_whole("llama.context_length", kContext);
  file.add_whole("llama.embedding_length", kWidth);
  file.add_whole("llama.feed_forward_length", kWidth);
  file.add_whole("llama.attention.head_count", 1);
  file.add_real("llama.attention.layer_norm_rms_epsilon", 1e-6F);
  const uint32_t tokens = add_vocabulary(file);

  std::vector<float> table(tokens * kWidth, 0.01F);
  std::fill(table.end() - kWidth, table.end(), 0.13F);
  file.add_tensor("token_embd.weight", {kWidth, tokens}, table);
  for (const char* norm : {"output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"})
    file.add_tensor(format_text("{}.weight", norm), {kWidth}, std::vector<float>(kWidth, 1));
  for (const char* matrix : {"attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"})
    file.add_tensor(format_text("blk.0.{}.weight", matrix), {kWidth, kWidth}, std::vector<float>(kWidth * kWidth));
  file.write(path);

  ModelSettings settings;
  settings.load.device.choice = {DeviceChoice::Api::Cpu};
  settings.load.device.threads = 1;
  settings.sampling.seed = 1;
  settings.use = ManyClients{.cache_vram = 0};
  return std::make_shared<ModelRecipe>(
      ModelRecipe{.entry = {.name = "babbler", .path = path}, .kind = ModelKind::Chat, .settings = settings});
}

struct Server {
  test::ScratchFolder scratch;
  ServedModels served{hub::Catalogue(), nullptr, {{babbler(scratch.path / "babbler.gguf")}}};
  ModelSet models{{.most_requests = 64}};
  server::Service service{{.log = [](std::string_view) {}}, {served, models}};
};

}  // namespace

// A path, a body, and the Host and Origin headers.
void request(std::string_view input) {
  static Server running;
  const auto [path, body, host, origin] = sections<4>(input);
  if (server::canonical_path(path) == "/api/pull") throw InputError("a pull would use the network; leave it out");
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
