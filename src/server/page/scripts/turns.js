// The views of messages. `actions` holds what their buttons do: edit, regenerate and showVersion.

class MessageView {
  message;
  #position = element("span");
  #steps;
  #versions;

  constructor(actions) {
    const step = (sign, ariaLabel, by) => button(sign, () => {
      const versions = versionsOf(this.message);
      actions.showVersion(versions.at((versions.indexOf(this.message) + by) % versions.length), by > 0 ? ".next" : ".previous");
    }, { className: `quiet ${by > 0 ? "next" : "previous"}`, ariaLabel });
    this.#steps = [step("‹", "Previous version", -1), step("›", "Next version", 1)];
    this.#versions = element("span", { className: "versions" }, [this.#steps[0], this.#position, this.#steps[1]]);
  }

  actionBar(...buttons) {
    return element("div", { className: "actions" }, [copyButton(() => this.message.text), ...buttons, this.#versions]);
  }

  show(message, isBusy) {
    this.message = message;
    const versions = versionsOf(message);
    this.#versions.hidden = versions.length < 2;
    setText(this.#position, `${versions.indexOf(message) + 1}/${versions.length}`);
    for (const step of this.#steps) step.disabled = isBusy;
  }
}

class QuestionView extends MessageView {
  #images = element("div", { className: "images" });
  #text = element("div", { className: "user" });
  #edit = button("Edit", () => this.startEditing(), { className: "quiet edit" });
  #bar = this.actionBar(this.#edit);
  #actions;
  node = element("article", { className: "question" }, [this.#images, this.#text, this.#bar]);

  constructor(actions) {
    super(actions);
    this.#actions = actions;
  }

  show(message, isBusy) {
    super.show(message, isBusy);
    if (!this.#images.hasChildNodes()) this.#images.append(...(message.images ?? []).map(thumbnail));
    setText(this.#text, message.text);
    this.#edit.disabled = isBusy;
  }

  startEditing() {
    const box = element("textarea", { value: this.message.text, ariaLabel: "Edit the message", onkeydown: submitOnEnter });
    const editor = element("form", { className: "editor" }, [
      box, button("Cancel", () => this.#stopEditing()), element("button", { className: "primary" }, ["Send"]),
    ]);
    box.oninput = () => fitHeight(box);
    editor.onkeydown = (event) => {
      if (event.key === "Escape") this.#stopEditing();
    };
    editor.onsubmit = (event) => {
      event.preventDefault();
      if (this.#actions.edit(this.message, box.value)) this.node.replaceChildren(this.#images, this.#text, this.#bar);
    };
    this.node.replaceChildren(this.#images, editor);
    fitHeight(box);
    box.focus();
  }

  #stopEditing() {
    this.node.replaceChildren(this.#images, this.#text, this.#bar);
    this.#edit.focus();
  }
}

class ReplyView extends MessageView {
  #thought = element("div", { className: "thought" });
  #summary = element("summary");
  #fold = element("details", {}, [this.#summary, this.#thought]);
  #answer = new MarkdownView();
  #figures = element("p", { className: "figures" });
  #miss = element("p", { className: "miss" });
  #regenerate = button("Regenerate", null, { className: "quiet regenerate" });
  #bar = this.actionBar(this.#regenerate);
  node = element("article", { className: "assistant" }, [this.#fold, this.#answer.node, this.#figures, this.#miss, this.#bar]);

  constructor(actions) {
    super(actions);
    this.#regenerate.onclick = () => actions.regenerate(this.message);
  }

  show(message, isBusy, isWriting) {
    super.show(message, isBusy);
    const { text, thinking = "", ending = "Unfinished", miss = "", failed = false } = message;
    this.node.ariaBusy = String(isWriting);
    this.#fold.hidden = !thinking;
    setText(this.#summary, isWriting && !text ? "Thinking…" : "Thought");
    const unseen = thinking.slice(this.#thought.textContent.length);
    if (unseen) this.#thought.append(unseen);
    this.#answer.show(text);
    setText(this.#figures, isWriting ? this.#progress() : ending);
    this.#figures.classList.toggle("error", failed);
    setText(this.#miss, miss);
    this.#bar.hidden = isWriting;
    this.#bar.querySelector(".copy").hidden = !text;
    this.#regenerate.disabled = isBusy;
  }

  #progress() {
    const { text, thinking, model } = this.message;
    if (text || thinking) return "Writing…";
    return stateOf(model) === "loading" ? `Loading ${model}…` : "Reading the prompt…";
  }
}
