// Asks the server for replies, and stores them as they grow. Each chat can have one on its way.

const SAVE_EVERY_MS = 1000;
const writing = new Map();  // by chat: { reply, controller }

const isAnswer = (message) => Boolean(message.text || message.thinking || message.images?.length);
const describeMiss = ({ tokens, reason }) => `${count(tokens)} tokens reread: ${reason}`;

function contentOf({ text, images = [] }) {
  if (!images.length) return text;
  return [...images.map((url) => ({ type: "image_url", image_url: { url } })), { type: "text", text }];
}

// A reply goes back as it came, so that the server finds it in its cache.
function historyOf(question) {
  return pathTo(question).filter(isAnswer).map((message) => (
    { role: message.role, content: contentOf(message), reasoning_content: message.thinking }));
}

function describeEnding(reply, { usage, reason, seconds }, request) {
  const isCapped = usage.completion_tokens >= request.max_tokens;
  return [
    reply.model,
    `${count(usage.completion_tokens)} tokens`,
    seconds > 0.1 && `${((usage.completion_tokens - 1) / seconds).toFixed(1)} tok/s`,
    `prompt of ${count(usage.prompt_tokens)}, ${count(usage.prompt_tokens_details.cached_tokens)} cached`,
    reason === "length" && `cut short by ${isCapped ? "your settings" : "the context or the server's limit"}`,
  ].filter(Boolean).join(" · ");
}

async function receive(reply, request, signal, onGrowth) {
  let first, usage, reason;
  for await (const chunk of streamChat(request, signal)) {
    const { delta = {}, finish_reason: ending } = chunk.choices[0] ?? {};
    usage = chunk.usage ?? usage;
    reason = ending ?? reason;
    if (!delta.content && !delta.reasoning_content) continue;
    first ??= performance.now();
    reply.thinking += delta.reasoning_content ?? "";
    reply.text += delta.content ?? "";
    onGrowth();
  }
  reply.ending = describeEnding(reply, { usage, reason, seconds: (performance.now() - first) / 1000 }, request);
  const miss = usage.prompt_tokens_details.cache_miss;
  if (miss) reply.miss = describeMiss(miss);
}

// Adds a reply to the question at once. `finished` resolves with the error that ended it, if any.
function startReply(question, model, onGrowth) {
  const reply = addMessage(question.chat, question, { role: "assistant", thinking: "", model: model.name });
  const controller = new AbortController();
  const request = chatRequest(model, historyOf(question));
  const saving = setInterval(saveMessage, SAVE_EVERY_MS, reply);
  writing.set(reply.chat, { reply, controller });
  const finished = withModel(model.name, () => receive(reply, request, controller.signal, onGrowth)).catch((error) => {
    reply.failed = !controller.signal.aborted;
    reply.ending = reply.failed ? describeError(error) : "Stopped";
    return error;
  }).finally(() => {
    clearInterval(saving);
    writing.delete(reply.chat);
    saveMessage(reply);
    saveAgain();
    announceChats();
  });
  return { reply, finished };
}

chatEvents.addEventListener("change", () => {
  for (const { reply, controller } of writing.values()) if (!isKept(reply)) controller.abort();
});
addEventListener("pagehide", () => {
  for (const { reply } of writing.values()) saveMessage(reply);
});
