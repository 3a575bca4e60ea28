// The chats, as trees of messages. An edit or a second answer is a new message with the same parent, and only the tab
// that made a message ever changes it, so no tab can overwrite another's work.

const chats = new Map();  // by id, each a Map of its messages by id
const chatEvents = new EventTarget();
const otherTabs = new BroadcastChannel("ridge");
const unsaved = new Set();  // messages that the store refused

const newId = () => crypto.getRandomValues(new Uint32Array(3)).join("-");
const messagesOf = (chat) => [...chats.get(chat)?.values() ?? []].sort((one, other) => one.time - other.time);
const isKept = (message) => chats.get(message.chat)?.has(message.id) ?? false;
const announceChats = () => chatEvents.dispatchEvent(new Event("change"));

// A message whose parent was lost starts a branch of its own.
function parentOf(message) {
  const parent = chats.get(message.chat)?.get(message.parent);
  return parent?.time < message.time ? parent : undefined;
}

const childrenOf = (chat, parent) => messagesOf(chat).filter((message) => parentOf(message)?.id === parent?.id);
const versionsOf = (message) => childrenOf(message.chat, parentOf(message));

function pathTo(last) {
  const path = [];
  for (let message = last; message; message = parentOf(message)) path.unshift(message);
  return path;
}

// The conversation that holds this message, and goes on with the newest version of each later one.
function pathThrough(message) {
  const path = pathTo(message);
  for (let next; (next = childrenOf(message.chat, path.at(-1)).at(-1));) path.push(next);
  return path;
}

function keep(message) {
  if (!chats.has(message.chat)) chats.set(message.chat, new Map());
  chats.get(message.chat).set(message.id, message);
}

function forget(messages) {
  for (const { chat, id } of messages) {
    unsaved.delete(chats.get(chat)?.get(id));
    chats.get(chat)?.delete(id);
    if (chats.get(chat)?.size === 0) chats.delete(chat);
  }
}

function addMessage(chat, parent, fields) {
  const time = Math.max(Date.now(), (messagesOf(chat).at(-1)?.time ?? 0) + 1);
  const message = { id: newId(), chat, parent: parent?.id, time, text: "", ...fields };
  keep(message);
  saveMessage(message);
  return message;
}

async function saveMessage(message) {
  if (!isKept(message)) return;
  otherTabs.postMessage({ saved: [message], deleted: [] });
  try {
    await writeRecord(message);
    unsaved.delete(message);
  } catch (error) {
    if (isKept(message) && !unsaved.has(message)) warnOfUnsaved(error);
    if (isKept(message)) unsaved.add(message);
  }
  if (!unsaved.size) hideNotice("unsaved");
}

function saveAgain() {
  if (!unsaved.size) hideNotice("unsaved");
  for (const message of unsaved) saveMessage(message);
}

function warnOfUnsaved(error) {
  const cause = error?.name === "QuotaExceededError" ? "is full. Delete a chat to make room" : "does not work";
  showNotice("unsaved", `This browser's storage ${cause}. New messages last only while this tab is open.`,
    { "Try again": saveAgain, Download: downloadUnsaved });
}

function downloadUnsaved() {
  const messages = [...new Set([...unsaved].map((message) => message.chat))].flatMap(messagesOf);
  const text = messages.map((message) => `## ${message.model ?? "You"}\n\n${message.text}\n`).join("\n");
  element("a", { href: URL.createObjectURL(new Blob([text])), download: "ridge-chats.md" }).click();
}

// Returns a function that brings the chat back.
async function deleteChat(chat) {
  const messages = messagesOf(chat);
  const stored = messages.filter((message) => !unsaved.has(message));
  await eraseRecords(messages.map((message) => message.id)).catch((error) => {
    if (stored.length) throw error;
  });
  forget(messages);
  otherTabs.postMessage({ saved: [], deleted: messages });
  announceChats();
  saveAgain();
  return () => {
    messages.forEach(keep);
    messages.forEach(saveMessage);
    announceChats();
  };
}

function isMessage({ id, chat, role, text, thinking = "", images = [], time }) {
  return Array.isArray(images) && [id, chat, text, thinking, ...images].every((field) => typeof field === "string") && Number.isFinite(time) &&
    ["user", "assistant"].includes(role);
}

// Records that cannot be read stay in the store as they are.
async function loadChats() {
  try {
    const records = await readRecords();
    const messages = records.filter(isMessage);
    messages.filter((message) => !isKept(message)).forEach(keep);
    if (messages.length < records.length) showNotice("unread", "Some stored messages are damaged, and are not shown.");
  } catch {
    showNotice("unread", "This browser's storage cannot be read, so earlier chats are not shown.");
  }
}

otherTabs.onmessage = ({ data: { saved, deleted } }) => {
  saved.forEach(keep);
  forget(deleted);
  announceChats();
  if (deleted.length) saveAgain();
};

addEventListener("beforeunload", (event) => {
  if (unsaved.size) event.preventDefault();
});
