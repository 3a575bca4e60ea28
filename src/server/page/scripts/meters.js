// Watches the server: its speed, its cache and why that missed, and which models are loaded.

const BUSY_POLL_MS = 500;
const IDLE_POLL_MS = 2000;

function size(bytes) {
  const power = Math.min(3, Math.floor(Math.log2(bytes || 1) / 10));
  return `${(bytes / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KiB", "MiB", "GiB"][power]}`;
}

// `total` adds up a metric's samples, or those that have the label.
async function readMetrics() {
  const samples = [...(await (await call("metrics")).text()).matchAll(/^ridge_(\w+)(.*) (\S+)$/gm)];
  const total = (metric, label = "") => samples.filter(([, name, labels]) => name === metric && labels.includes(label))
    .reduce((sum, sample) => sum + Number(sample[3]), 0);
  return { total, seconds: performance.now() / 1000 };
}

function showMeters(now, before = now) {
  const rate = (name) => (now.total(name) - before.total(name)) / (now.seconds - before.seconds);
  const [decode, prefill] = [rate("generated_tokens_total"), rate("prompt_tokens_computed_total")];
  const rest = now.total("requests_running") ? "working" : "idle";
  setText(byId("speed"), decode > 0 ? `${count(decode)} tok/s` : prefill > 0 ? `reading ${count(prefill)} tok/s` : rest);
  const [device, ram, disk] = ["device", "ram", "disk"].map((place) => now.total("cache_bytes", `place="${place}"`));
  setText(byId("cache"), size(device + ram));
  byId("cache").title = `Device ${size(device)}, RAM ${size(ram)}, disk ${size(disk)}`;
  const cached = now.total("prompt_tokens_cached_total");
  const prompts = cached + now.total("prompt_tokens_computed_total");
  setText(byId("reused"), prompts ? `${count(100 * cached / prompts)}%` : "–");
}

function showMisses({ data: misses }) {
  byId("misses").hidden = !misses.length;
  if (!isNews(byId("misses"), misses)) return;
  byId("miss-list").replaceChildren(...misses.map((miss) => {
    const when = new Date(miss.created * 1000).toLocaleTimeString();
    return element("li", {}, [element("small", { title: miss.model }, [`${when} · ${miss.model}`]), describeMiss(miss)]);
  }));
}

async function watchServer() {
  await started;
  for (let before; ;) {
    const now = document.hidden ? undefined : await readMetrics().catch(() => undefined);
    if (now) showMeters(now, before);
    else setText(byId("speed"), "–");
    if (now) callForJson("v1/cache_misses").then(showMisses, () => {});
    before = now;
    await new Promise((resume) => {
      addEventListener("work", resume, { once: true, signal: AbortSignal.timeout(IDLE_POLL_MS) });
      setTimeout(resume, awaited.size || now?.total("requests_running") ? BUSY_POLL_MS : IDLE_POLL_MS);
    });
    if (!document.hidden) await refreshModels();
  }
}

watchServer();
