// Calls to the server.

// Without the key that the address may hold, which fetch refuses.
const route = (path) => new URL(path, location.origin + location.pathname);

class Refusal extends Error {
  constructor(answer, status) {
    super(answer.error?.message ?? answer.error ?? `the server answered ${status}`);
    this.status = status;
  }
}

function describeError(error) {
  const text = error instanceof TypeError ? "the connection to the server failed" : error.message;
  return text.replace(/^(the|this|a|there|cannot) /, (word) => word[0].toUpperCase() + word.slice(1));
}

// A body makes it a POST.
async function call(path, body, signal) {
  const post = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(route(path), { ...post, signal });
  if (!response.ok) throw new Refusal(await response.json().catch(() => ({})), response.status);
  return response;
}

async function callForJson(path, body) {
  const answer = await (await call(path, body)).json();
  if (answer.error) throw new Refusal(answer);
  return answer;
}

async function* streamChat(request, signal) {
  const body = { ...request, stream: true, stream_options: { include_usage: true } };
  const reader = (await call("v1/chat/completions", body, signal)).body.pipeThrough(new TextDecoderStream()).getReader();
  let held = "";
  for (let piece; !(piece = await reader.read()).done;) {
    const lines = (held + piece.value).split("\n");
    held = lines.pop();
    for (const line of lines.filter((text) => text.startsWith("data: "))) {
      if (line === "data: [DONE]") return;
      const chunk = JSON.parse(line.slice(6));
      if (chunk.error) throw new Refusal(chunk);
      yield chunk;
    }
  }
  throw new Error("the connection closed before the reply was whole");
}
