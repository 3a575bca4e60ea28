// The open chat and the message box.

const NEAR_THE_END = 60;  // pixels within which the view follows a growing reply

let shownPath = [];
let views = new Map();  // by the id of the message
let frame = 0;

const openChatId = () => shownPath[0]?.chat;
const scrollToEnd = () => byId("scroller").scrollTo(0, byId("scroller").scrollHeight);
const isNearTheEnd = (height) => byId("scroller").scrollHeight - byId("scroller").scrollTop - height < NEAR_THE_END;

const messageActions = {
  edit: (question, text) => ask(question.chat, parentOf(question), text, question.images),
  regenerate(reply) {
    if (parentOf(reply) && canAsk(reply.chat)) answer(parentOf(reply));
  },
  showVersion(message, buttonToFocus) {
    showPath(pathThrough(message));
    views.get(message.id).node.querySelector(buttonToFocus).focus();
  },
};

function showTurns() {
  const follows = isNearTheEnd(byId("scroller").clientHeight);
  const pending = writing.get(openChatId());
  views = new Map(shownPath.map((message) => {
    const view = views.get(message.id) ?? new (message.role === "user" ? QuestionView : ReplyView)(messageActions);
    view.show(message, Boolean(pending), message.id === pending?.reply.id);
    return [message.id, view];
  }));
  setChildren(byId("turns"), [...views.values()].map((view) => view.node));
  if (!pending && document.activeElement === byId("stop")) byId("prompt").focus();
  byId("send").hidden = Boolean(pending);
  byId("stop").hidden = !pending;
  if (follows) scrollToEnd();
}

function showTurnsSoon() {
  frame ||= requestAnimationFrame(() => {
    frame = 0;
    showTurns();
  });
}

function showPath(path) {
  shownPath = path;
  remember("sessionStorage", "place", path.length ? `${path[0].chat} ${path.at(-1).id}` : "");
  showTurns();
  showChatList(openChatId(), (chat) => writing.has(chat), openChat);
}

function pathAt(chat, id) {
  const message = chats.get(chat)?.get(id);
  return message ? pathThrough(message) : [];
}

// Without a chat, it starts a new one.
function openChat(chat, id = messagesOf(chat).at(-1)?.id) {
  showPath(pathAt(chat, id));
  const model = shownPath.findLast((message) => message.model)?.model;
  if (model) chooseModel(model);
  scrollToEnd();
  byId("prompt").focus();
}

function setPrompt(text) {
  if (text !== byId("prompt").value) byId("prompt").value = text;
  fitHeight(byId("prompt"));
  remember("sessionStorage", "draft", text);
}

function canAsk(chat) {
  if (chosenModel()) hideNotice("ask");
  else showNotice("ask", "There is no model to ask.");
  return Boolean(chosenModel()) && !writing.has(chat);
}

async function answer(question) {
  const { reply, finished } = startReply(question, chosenModel(), showTurnsSoon);
  showPath(pathTo(reply));
  scrollToEnd();
  byId("prompt").focus();
  dispatchEvent(new Event("work"));
  // A message that must be changed goes back into the box.
  const isRefused = (await finished)?.status === 400;
  if (!isRefused || openChatId() !== reply.chat || byId("prompt").value || attached.length) return;
  setPrompt(question.text);
  setAttached(question.images ?? []);
}

// Says whether it could.
function ask(chat, parent, text, images = []) {
  if (!(text.trim() || images.length) || !canAsk(chat)) return false;
  answer(addMessage(chat, parent, { role: "user", text, ...(images.length && { images }) }));
  return true;
}

byId("composer").onsubmit = async (event) => {
  event.preventDefault();
  await Promise.all([started, attaching]);
  if (attached.length && !modelSees()) return warnOfBlindModel();
  // After a question that got no answer, the new one becomes its next version.
  const lastAnswer = shownPath.findLast((message) => message.role === "assistant" && isAnswer(message));
  if (!ask(openChatId() ?? newId(), lastAnswer, byId("prompt").value, attached)) return;
  setPrompt("");
  setAttached([]);
  hideNotice("images");
};
byId("prompt").oninput = () => setPrompt(byId("prompt").value);
byId("prompt").onkeydown = (event) => {
  const question = shownPath.findLast((message) => message.role === "user");
  if (event.key === "Escape") byId("stop").click();
  if (event.key === "ArrowUp" && question && !event.target.value && !writing.has(question.chat)) {
    event.preventDefault();
    views.get(question.id).startEditing();
  }
  submitOnEnter(event);
};
byId("stop").onclick = () => writing.get(openChatId())?.controller.abort();
byId("clear").onclick = () => {
  closeSidebar();
  openChat();
};
chatEvents.addEventListener("change", () => showPath(pathAt(openChatId(), shownPath.at(-1)?.id)));
modelEvents.addEventListener("change", () => writing.size && showTurnsSoon());

// A notice, a longer draft or a phone's keyboard must not cover the end of the chat.
let viewHeight = 0;
new ResizeObserver(([{ target }]) => {
  if (isNearTheEnd(viewHeight)) scrollToEnd();
  viewHeight = target.clientHeight;
}).observe(byId("scroller"));

const lastPlace = (recall("sessionStorage", "place") ?? "").split(" ");
setPrompt(byId("prompt").value || (recall("sessionStorage", "draft") ?? ""));
const started = Promise.all([loadChats().then(() => openChat(...lastPlace)), refreshModels()]);
