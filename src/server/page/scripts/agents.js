// The dialog with each agent's settings, which are those of `ridge connect`.

let chosenClient;

function showClient(client) {
  chosenClient = client.name;
  for (const choice of byId("clients").children) choice.ariaPressed = String(choice.value === client.name);
  byId("place").textContent = client.place;
  byId("settings").replaceChildren(codeBlock(client.text));
}

function showInsteadOfClients(...words) {
  byId("clients").replaceChildren();
  byId("settings").replaceChildren();
  byId("key-note").hidden = true;
  byId("place").replaceChildren(...words);
}

async function showClients(name) {
  const path = route(".").pathname.replace(/\/$/, "").replace(/[^\w/.~%-]/g, (sign) => `%${sign.charCodeAt(0).toString(16)}`);
  // Where the name "ridge" gets this model, it is the better one: it outlasts a change of model.
  const fallback = await callForJson("v1/models/ridge").catch(() => ({}));
  const { clients, needs_key: needsKey } = await callForJson("v1/connect", {
    origin: location.origin + path,
    model: fallback.id === name ? "ridge" : name,
    context: (await callForJson(`v1/models/${encodeURIComponent(name)}`)).context_length,
    vision: modelSees(),
    shell: navigator.userAgent.includes("Windows") ? "powershell" : "sh",
  });
  const choices = clients.map((client) => button(client.title, () => showClient(client), { value: client.name }));
  byId("clients").replaceChildren(...choices);
  byId("key-note").hidden = !needsKey;
  showClient(clients.find((client) => client.name === chosenClient) ?? clients[0]);
}

const showAgentsError = (error) => showInsteadOfClients(element("span", { className: "error" }, [describeError(error)]));

async function showAgents() {
  await refreshModels();
  const name = chosenModel()?.name;
  if (!name) return showInsteadOfClients("This server has no chat model yet.");
  if (loadedModels.has(name)) return showClients(name).catch(showAgentsError);
  showInsteadOfClients(`An agent must be told the context length, which is known once ${name} is loaded. `, button("Load it", () => {
    showInsteadOfClients(`Loading ${name}…`);
    loadModel(name).then(showAgents, showAgentsError);
  }));
}

byId("open-agents").onclick = async () => {
  await showAgents();
  byId("agents").showModal();
};
