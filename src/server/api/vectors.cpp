#include "server/api/vectors.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <numeric>
#include <span>

#include "base/base64.h"
#include "base/error.h"
#include "measure/stopwatch.h"
#include "server/api/fields.h"
#include "server/api/reading.h"

namespace ridge::server {
namespace {

// What all the routes do around their own work.
class Errand {
 public:
  Errand(const VectorCall& call, std::string_view fields) : call_(call) {
    screen_fields(call.body, {fields, "truncate"}, screened_);
  }

  VectorOptions options(bool usually_truncates) const {
    return {call_.body.flag("truncate").value_or(usually_truncates), call_.client_left};
  }

  double seconds() const { return stopwatch_.seconds(); }

  VectorAnswer answer(std::string json, const Vectors& vectors) {
    std::string line = format_text("inputs {}, tokens {} in {:.2f} s", vectors.values.size() / call_.model.width(),
                                   vectors.tokens, seconds());
    if (vectors.truncated > 0)
      line += format_text("; {} truncated to {} tokens", vectors.truncated, call_.model.card().context);
    screened_.log_lines.push_back(std::move(line));
    return {std::move(json), std::move(screened_.log_lines)};
  }

 private:
  const VectorCall& call_;
  Request screened_;
  Stopwatch stopwatch_;
};

[[noreturn]] void refuse_input() {
  throw InputError("'input' is not a text, a list of token ids, or a list of either; make it one");
}

EmbeddingInput read_input(const Json& input) {
  if (input.is_text()) return input.str();
  if (!input.is_list()) refuse_input();
  std::vector<uint32_t> tokens;
  for (const Json& id : input.items()) {
    const double number = id.number();
    if (!id.is_number() || number < 0 || number > UINT32_MAX || number != std::floor(number)) refuse_input();
    tokens.push_back(static_cast<uint32_t>(number));
  }
  return tokens;
}

std::vector<EmbeddingInput> read_inputs(const Json& input) {
  const std::vector<Json> items = input.items();
  if (!input.is_list() || (!items.empty() && items[0].is_number())) return {read_input(input)};
  std::vector<EmbeddingInput> inputs(items.size());
  std::ranges::transform(items, inputs.begin(), read_input);
  return inputs;
}

// The first values of each vector, scaled to unit length.
std::vector<std::span<float>> unit_vectors(Vectors& vectors, size_t width, size_t dimensions) {
  std::vector<std::span<float>> result;
  for (size_t first = 0; first < vectors.values.size(); first += width) {
    const std::span<float> vector = result.emplace_back(&vectors.values[first], dimensions);
    const double length = std::sqrt(std::inner_product(vector.begin(), vector.end(), vector.begin(), 0.0));
    for (float& value : vector) value /= std::max(length, 1e-12);
  }
  return result;
}

// A reply may hold millions of numbers, so they go straight into its text.
void append_numbers(std::string& text, std::span<const float> values) {
  text += '[';
  for (const float value : values) {
    char digits[32];
    text.append(digits, std::to_chars(std::begin(digits), std::end(digits), value).ptr) += ',';
  }
  if (values.empty()) text += ',';
  text.back() = ']';
}

void append_base64(std::string& text, std::span<const float> values) {
  text += '"' + to_base64({reinterpret_cast<const char*>(values.data()), values.size_bytes()}) + '"';
}

// The object's text up to the value of one more member.
std::string open_member(const Json& object, std::string_view name) {
  std::string text = object.dump();
  text.pop_back();
  return text += format_text(R"(,"{}":)", name);
}

Json usage_of(const Vectors& vectors) { return {{"prompt_tokens", vectors.tokens}, {"total_tokens", vectors.tokens}}; }

VectorAnswer answer_openai(const VectorCall& call) {
  Errand errand(call, "input encoding_format dimensions");
  const std::string format = call.body.text("encoding_format").value_or("float");
  if (format != "float" && format != "base64") throw InputError("'encoding_format' is unknown; use float or base64");
  const size_t width = call.model.width();
  const size_t dimensions = call.body.whole("dimensions", 1, width).value_or(width);
  std::vector<EmbeddingInput> inputs = read_inputs(call.body["input"]);
  if (inputs.empty()) throw InputError("'input' is an empty list; give at least one text");

  Vectors vectors = call.model.embed(std::move(inputs), errand.options(false));
  std::string text = open_member({{"object", "list"}, {"model", call.name}, {"usage", usage_of(vectors)}}, "data");
  size_t index = 0;
  for (const std::span<const float> vector : unit_vectors(vectors, width, dimensions)) {
    text += format_text(R"({}{{"object":"embedding","index":{},"embedding":)", index == 0 ? "[" : ",", index);
    if (format == "float") {
      append_numbers(text, vector);
    } else {
      append_base64(text, vector);
    }
    text += '}';
    ++index;
  }
  return errand.answer(std::move(text += "]}"), vectors);
}

// Without an input, Ollama only loads the model.
VectorAnswer answer_ollama(const VectorCall& call) {
  Errand errand(call, "input dimensions options");
  const size_t width = call.model.width();
  const size_t dimensions = call.body.whole("dimensions", 0, width).value_or(0);
  const Json input = call.body["input"];
  const bool only_loads = input.is_null() || (input.is_text() && input.str().empty());

  Vectors vectors = only_loads ? Vectors() : call.model.embed(read_inputs(input), errand.options(true));
  std::string text = open_member({{"model", call.name},
                                  {"total_duration", std::llround(errand.seconds() * 1e9)},
                                  {"load_duration", 0},
                                  {"prompt_eval_count", vectors.tokens}},
                                 "embeddings");
  text += '[';
  for (const std::span<const float> vector : unit_vectors(vectors, width, dimensions > 0 ? dimensions : width)) {
    if (text.back() != '[') text += ',';
    append_numbers(text, vector);
  }
  return errand.answer(std::move(text += "]}"), vectors);
}

// This route does not scale its vector.
VectorAnswer answer_old_ollama(const VectorCall& call) {
  Errand errand(call, "prompt options");
  refuse_field(call.body, "input", std::string("send it to /api/embed, or give one text in 'prompt'"));
  const std::string prompt = call.body.text("prompt").value_or("");
  const Vectors vectors = prompt.empty() ? Vectors() : call.model.embed({prompt}, errand.options(false));
  std::string text = R"({"embedding":)";
  append_numbers(text, vectors.values);
  return errand.answer(std::move(text += '}'), vectors);
}

std::vector<std::string> read_documents(const Json& body, std::string_view name) {
  std::vector<std::string> documents;
  for (const Json& item : required_list(body, name)) {
    const Json text = item.is_object() ? item["text"] : item;
    if (!text.is_text())
      throw InputError("item {} of '{}' is not a text, or an object with one in 'text'; make it one", documents.size(),
                       name);
    documents.push_back(text.str());
  }
  return documents;
}

// Jina's and Cohere's form or, with `texts`, that of Text Embeddings Inference.
VectorAnswer answer_rerank(const VectorCall& call) {
  Errand errand(call, "query documents texts top_n return_documents return_text raw_scores");
  const Json& body = call.body;
  const std::optional<std::string> query = body.text("query");
  if (!query) throw InputError("'query' is missing; give the text that the documents should answer");
  const bool is_bare = body["documents"].is_null() && !body["texts"].is_null();
  const std::vector<std::string> documents = read_documents(body, is_bare ? "texts" : "documents");
  const int64_t top = body.whole("top_n", 0).value_or(0);
  const bool returns_texts = body.flag(is_bare ? "return_text" : "return_documents").value_or(false);
  const bool gives_logits = body.flag("raw_scores").value_or(false);

  const Vectors logits = call.model.rank(*query, documents, errand.options(true));
  std::vector<size_t> order(documents.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t index) { return logits.values[index]; });
  if (top > 0) order.resize(std::min<size_t>(top, order.size()));
  std::vector<Json> results;
  for (const size_t index : order) {
    const double logit = logits.values[index];
    const double score = gives_logits ? logit : 1 / (1 + std::exp(-logit));
    const Json text = returns_texts ? Json(documents[index]) : Json();
    const Json document = returns_texts ? Json{{"text", text}} : Json();
    results.push_back(is_bare ? Json{{"index", index}, {"score", score}, {"text", text}}
                              : Json{{"index", index}, {"relevance_score", score}, {"document", document}});
  }
  const Json whole{{"object", "list"}, {"model", call.name}, {"usage", usage_of(logits)}, {"results", results}};
  return errand.answer((is_bare ? Json(results) : whole).dump(), logits);
}

constexpr VectorRoute kRoutes[] = {
    {"/v1/embeddings", ModelKind::Embedding, answer_openai},
    {"/api/embed", ModelKind::Embedding, answer_ollama},
    {"/api/embeddings", ModelKind::Embedding, answer_old_ollama},
    {"/v1/rerank", ModelKind::Reranking, answer_rerank},
};

}  // namespace

const VectorRoute* vector_route(std::string_view path) {
  const auto route = std::ranges::find(kRoutes, path, &VectorRoute::path);
  return route == std::end(kRoutes) ? nullptr : route;
}

}  // namespace ridge::server
