// The list of chats, with the newest first.

const LONGEST_TITLE = 80;

function chatEntry({ chat, title, isOpen, isWriting }, openChat) {
  const open = button(title, () => {
    closeSidebar();
    openChat(chat);
  }, { className: isWriting ? "open writing" : "open", title, ariaCurrent: String(isOpen) });
  const remove = button("✕", () => removeChat(chat, title, isOpen && openChat), { className: "delete", ariaLabel: `Delete ${title}` });
  return element("li", {}, [open, remove]);
}

// `reopen` is given if the chat is the open one.
async function removeChat(chat, title, reopen) {
  closeSidebar();
  try {
    const restore = await deleteChat(chat);
    showNotice("deleted", `Deleted “${title}”`, {
      Undo() {
        hideNotice("deleted");
        restore();
        if (reopen) reopen(chat);
      },
    });
    byId("prompt").focus();
  } catch {
    showNotice("deleted", "This browser's storage does not work, so the chat was not deleted.");
  }
}

function closeSidebar() {
  byId("sidebar").togglePopover(false);
}

function showChatList(current, isWriting, openChat) {
  const entries = [...chats.keys()].map(messagesOf).sort((one, other) => other.at(-1).time - one.at(-1).time).map((messages) => {
    const { chat, text } = pathTo(messages.at(-1))[0];
    const title = [...text.trim().slice(0, 2 * LONGEST_TITLE)].slice(0, LONGEST_TITLE).join("").replace(/\s+/g, " ");
    return { chat, title: title || "Untitled", isOpen: chat === current, isWriting: isWriting(chat) };
  });
  if (isNews(byId("chats"), entries)) setChildren(byId("chats"), entries.map((entry) => chatEntry(entry, openChat)));
}
