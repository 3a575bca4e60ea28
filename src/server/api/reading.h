#pragma once

// The parts of requests that several APIs spell alike. Settings are checked; history is taken as it comes.

#include <string>
#include <string_view>
#include <vector>

#include "runtime/request.h"

namespace ridge::server {

inline constexpr uint32_t kMostAlternatives = 20;

// The member, which must be a list.
std::vector<Json> required_list(const Json& body, std::string_view name);

Role read_role(const Json& role);

// The arguments may be an object, or one in a string.
Call read_call(const Json& id, std::string name, const Json& arguments);

// As OpenAI's chat and Ollama's write them.
std::vector<ChatMessage> read_chat_messages(const Json& body);

// A string, or a list of token ids.
void read_raw_prompt(Json prompt, Request& request);

// OpenAI's `response_format`, or `text.format`. It replaces any schema that was read before.
void read_format(const Json& format, Request& request);

// It becomes a sentence of the system message, as does the description of a format.
void read_verbosity(const Json& verbosity, Request& request);

void read_effort(const Json& holder, std::string_view name, Request& request);
// Anthropic's `thinking`, which others have copied.
void read_thinking(const Json& thinking, Request& request);
// Whether the thoughts of earlier turns stay in the prompt, for the templates that leave a choice.
void keep_thoughts(bool kept, Request& request);

void read_stop(const Json& stop, Request& request);

// `logprobs` as a flag, with `top_logprobs`.
void read_logprobs(const Json& body, Request& request);

// A count of tokens. Below 0 there is no limit.
uint32_t read_limit(const Json& object, std::string_view name, uint32_t fallback = UINT32_MAX);

// The sampler's settings, the seed and the biases.
void read_sampling(const Json& settings, Request& request);
inline constexpr std::string_view kSamplingFields =
    "temperature top_k top_p min_p repetition_penalty repeat_penalty presence_penalty frequency_penalty repeat_last_n "
    "penalize_newline seed logit_bias samplers";

// What every API takes, much of it from other servers. It comes last, since its word on thinking is final.
void read_extensions(const Json& body, Request& request);
inline constexpr std::string_view kExtensionFields =
    "stream stop cache_salt ignore_eos n_predict max_new_tokens response_format json_schema guided_json "
    "chat_template_kwargs enable_thinking thinking_budget_tokens reasoning_budget_tokens reasoning_format";

}  // namespace ridge::server
