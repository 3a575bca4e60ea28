// Making and placing elements. Text enters the page only through these, as text nodes.

const byId = (id) => document.getElementById(id);
const count = (number) => Math.round(number).toLocaleString("en");

function element(tag, properties = {}, children = []) {
  const node = Object.assign(document.createElement(tag), properties);
  for (const child of children) node.append(child);
  return node;
}

function button(label, onclick, properties = {}) {
  return element("button", { type: "button", onclick, ...properties }, [label]);
}

// A screen reader would announce text that is set again.
function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

// Leading nodes that are already in place stay untouched, and with them the reader's focus and selection.
function setChildren(container, nodes) {
  let same = 0;
  while (same < nodes.length && nodes[same] === container.children[same]) ++same;
  while (container.children.length > same) container.lastChild.remove();
  for (const node of nodes.slice(same)) container.append(node);
}

const shownFacts = new WeakMap();

// Whether these facts differ from those that the node was last built from. Rebuilding it would take its focus.
function isNews(node, facts) {
  const before = shownFacts.get(node);
  shownFacts.set(node, JSON.stringify(facts));
  return shownFacts.get(node) !== before;
}

function fitHeight(box) {
  box.style.height = "auto";
  box.style.height = `${box.scrollHeight + box.offsetHeight - box.clientHeight}px`;
}

function submitOnEnter(event) {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  event.target.form.requestSubmit();
}

// Over plain HTTP on a network there is no clipboard API, but the older command still works.
async function copyText(text) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  document.addEventListener("copy", (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  }, { once: true });
  if (!document.execCommand("copy")) throw new Error("refused");
}

function copyButton(textOf) {
  const copy = button("Copy", async () => {
    copy.textContent = await copyText(textOf()).then(() => "Copied", () => "Not copied");
    setTimeout(() => { copy.textContent = "Copy"; }, 2000);
  }, { className: "quiet copy" });
  return copy;
}

// A line above the message box. It replaces the last one of its topic, and `actions` maps labels to functions.
function showNotice(topic, text, actions = {}) {
  hideNotice(topic);
  const buttons = Object.entries(actions).map(([label, action]) => button(label, action));
  const close = button("✕", () => hideNotice(topic), { className: "quiet", ariaLabel: "Dismiss" });
  byId("notices").append(element("p", { id: `${topic}-notice` }, [element("span", {}, [text]), ...buttons, close]));
}

function hideNotice(topic) {
  byId(`${topic}-notice`)?.remove();
}
