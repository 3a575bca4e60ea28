// The model picker. Choosing a model loads nothing, since that could push an agent's model off the card.

const modelEvents = new EventTarget();
const awaited = new Set();  // the open requests, each as { name }
const failedModels = new Set();
let chatModels = [];
let loadedModels = new Set();
let lastRunning;
let wantedModel = recall("localStorage", "model");
let describedModel;
let isOnline = true;

function chosenModel() {
  const named = (name) => chatModels.find((model) => model.name === name);
  return named(wantedModel) ?? named(describedModel) ?? chatModels.find(({ name }) => loadedModels.has(name)) ?? chatModels[0];
}

function stateOf(name) {
  if (loadedModels.has(name)) return "loaded";
  if ([...awaited].some((request) => request.name === name)) return "loading";
  return failedModels.has(name) ? "failed" : "unloaded";
}

function showOptions() {
  const names = chatModels.map((model) => model.name);
  const groups = Object.entries({
    Loaded: names.filter((name) => loadedModels.has(name)),
    "Not loaded": names.filter((name) => !loadedModels.has(name)),
  }).filter(([, members]) => members.length);
  const picker = byId("model");
  if (isNews(picker, groups)) {
    const option = (name) => new Option(name, name);
    const nodes = groups.map(([label, members]) => element("optgroup", { label }, members.map(option)));
    picker.replaceChildren(...(names.length ? nodes : [new Option("No models", "")]));
  }
  const chosen = chosenModel()?.name ?? "";
  if (picker.value !== chosen) picker.value = chosen;
  picker.title = chosen;
  picker.disabled = !names.length;
}

function showState(name) {
  const state = isOnline ? stateOf(name) : "offline";
  setText(byId("model-state"), {
    loaded: "Loaded",
    loading: "Loading…",
    failed: "Failed to load",
    unloaded: "Not loaded",
    offline: "The server is offline",
  }[state]);
  byId("model-state").className = state;
  byId("model-state").hidden = isOnline && !name;
  byId("load").hidden = !name || !isOnline;
  byId("load").ariaDisabled = String(state === "loading");
  setText(byId("load"), state === "loaded" ? "Unload" : "Load");
}

function showModels() {
  const model = chosenModel();
  showOptions();
  showState(model?.name);
  document.title = model ? `${model.name} · Ridge` : "Ridge";
  byId("no-models").hidden = Boolean(model) || !isOnline;
  byId("think-switch").hidden = !model?.capabilities.includes("thinking");
  if (model && model.name !== describedModel) describeModel(model.name);
  modelEvents.dispatchEvent(new Event("change"));
}

async function describeModel(name) {
  describedModel = name;
  const description = await callForJson("api/show", { model: name }).catch(() => ({}));
  if (name === describedModel) showDefaults(description);
}

function chooseModel(name) {
  wantedModel = name;
  showModels();
}

// /api/ps gives only one of a loaded model's names.
async function readModelLists() {
  const [tags, { data }] = await Promise.all([callForJson("api/tags"), callForJson("v1/models")]);
  chatModels = tags.models.filter((model) => model.capabilities?.includes("completion"));
  loadedModels = new Set(data.filter((model) => model.loaded).map((model) => model.id));
  for (const name of loadedModels) failedModels.delete(name);
}

// The server searches its folders for the lists, so they are read only when asked for, or if a model has come or gone.
async function refreshModels({ list = false } = {}) {
  try {
    const running = (await callForJson("api/ps")).models.map((model) => model.name).sort().join();
    if (list || running !== lastRunning || !isOnline || !chatModels.length) await readModelLists();
    lastRunning = running;
    isOnline = true;
  } catch {
    isOnline = false;
  }
  showModels();
}

// Runs a request that loads the model if need be, and shows how that goes.
async function withModel(name, work) {
  const request = { name };
  awaited.add(request);
  failedModels.delete(name);
  showModels();
  try {
    return await work();
  } catch (error) {
    if (error instanceof Refusal && error.status !== 400 && error.status !== 429) failedModels.add(name);
    throw error;
  } finally {
    refreshModels().then(() => {
      awaited.delete(request);
      showModels();
    });
  }
}

const loadModel = (name) => withModel(name, () => callForJson("api/generate", { model: name, stream: false }));

byId("load").onclick = async () => {
  const { name } = chosenModel();
  hideNotice("load");
  try {
    if (stateOf(name) === "loaded") await callForJson("api/generate", { model: name, stream: false, keep_alive: 0 });
    else if (stateOf(name) !== "loading") await loadModel(name);
  } catch (error) {
    showNotice("load", describeError(error));
  }
  refreshModels();
};
byId("model").onchange = () => {
  hideNotice("load");
  chooseModel(byId("model").value);
  remember("localStorage", "model", wantedModel);
};
byId("model").onfocus = () => refreshModels({ list: true });
addEventListener("focus", () => refreshModels({ list: true }));
