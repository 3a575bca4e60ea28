// The system prompt, sampling and thinking. Each is stored by itself, so that two tabs can change different ones.

const numberFields = [...byId("numbers").querySelectorAll("input")];
const systemField = byId("choices").elements.system;
const effortField = byId("choices").elements.reasoning_effort;
const storedFields = [systemField, effortField, ...numberFields];

function storeSetting(name, text) {
  if (remember("localStorage", name, text)) hideNotice("setting");
  else showNotice("setting", "This browser cannot store the settings, so they last only while this tab is open.");
}

function restoreSettings() {
  for (const field of storedFields) field.value = recall("localStorage", field.name) ?? field.value;
  byId("think").checked = recall("localStorage", "think") !== "false";
}

// Takes the answer of /api/show.
function showDefaults({ system = "", parameters = "" }) {
  const defaults = new Map(parameters.split("\n").map((line) => line.split(/\s+/)));
  systemField.placeholder = system;
  for (const field of numberFields) {
    const value = Number(defaults.get(field.name === "max_tokens" ? "num_predict" : field.name));
    field.placeholder = value >= 0 ? Number(value.toPrecision(6)) : "default";
  }
}

function chatRequest(model, messages) {
  const system = systemField.value.trim() ? [{ role: "system", content: systemField.value }] : [];
  const request = { model: model.name, messages: [...system, ...messages] };
  for (const field of numberFields) if (field.value && field.validity.valid) request[field.name] = field.valueAsNumber;
  if (model.capabilities.includes("thinking")) {
    request.chat_template_kwargs = { enable_thinking: byId("think").checked };
    if (effortField.value) request.reasoning_effort = effortField.value;
  }
  return request;
}

byId("choices").oninput = ({ target }) => {
  if (target.validity.valid) storeSetting(target.name, target.value);
};
byId("choices").onreset = () => {
  for (const field of storedFields) storeSetting(field.name, "");
};
// Escape would leave a wrong value in its field unnoticed.
byId("preferences").oncancel = (event) => {
  if (!byId("choices").reportValidity()) event.preventDefault();
};
byId("think").onchange = () => storeSetting("think", byId("think").checked);
byId("open-settings").onclick = () => byId("preferences").showModal();
addEventListener("storage", restoreSettings);
restoreSettings();
