// Turns the tokens of marked's lexer into nodes. It reads their `raw` text, since their `text` is escaped for HTML.

// Pairing a paragraph's marks takes quadratic time, and a model that is stuck in a loop writes endless ones.
const LONGEST_MARKED_PARAGRAPH = 5000;
const overlong = (raw) => (raw.length > LONGEST_MARKED_PARAGRAPH ? { type: "plain", raw } : undefined);

marked.use({
  breaks: true,
  mangle: false,
  tokenizer: { html() {}, tag() {} },  // a reply's tags stay text
  extensions: [{ name: "plain", level: "inline", tokenizer: overlong }],
});

// The lexer turns tabs into spaces, which would spoil a Makefile. So within fences a noncharacter stands in for them.
const TAB = "\uFDD0";
const FENCED = /^ *(`{3,}|~{3,})[^]*?(^ *\1|(?![^]))/gm;
const hideTabs = (text) => text.replace(FENCED, (block) => block.replaceAll("\t", TAB));
const showTabs = (text) => text.replaceAll(TAB, "\t");

const nodesOf = (tokens) => tokens.flatMap((token) => NODE_MAKERS[token.type]?.(token) ?? showTabs(token.raw));
const blocksOf = (tokens) => nodesOf(tokens.map((token) => (token.type === "text" ? { ...token, type: "paragraph" } : token)));
const wrapIn = (tag) => (token) => element(tag, {}, nodesOf(token.tokens));

function link(token, target, children) {
  if (!/^(https?|mailto):/i.test(target)) return token.raw;
  return element("a", { href: target, target: "_blank", rel: "noopener noreferrer" }, children);
}

function bareLink(token) {
  const address = token.raw.replace(/^<(.*)>$/, "$1");
  return link(token, token.href.replaceAll("&amp;", "&"), [address]);
}

function listItem({ task, checked, tokens }) {
  const box = task ? [element("input", { type: "checkbox", checked, disabled: true })] : [];
  return element("li", {}, [...box, ...blocksOf(tokens)]);
}

function table({ header, rows, align }) {
  const row = (cells, tag) => element("tr", {}, cells.map((cell, column) => {
    const node = wrapIn(tag)(cell);
    node.style.textAlign = align[column] ?? "left";
    return node;
  }));
  return element("table", {}, [row(header, "th"), ...rows.map((cells) => row(cells, "td"))]);
}

const NODE_MAKERS = {
  space: () => [],
  def: () => [],
  paragraph: wrapIn("p"),
  blockquote: wrapIn("blockquote"),
  heading: (token) => wrapIn(`h${token.depth}`)(token),
  hr: () => element("hr"),
  code: ({ text, lang = "" }) => codeBlock(showTabs(text), showTabs(lang).split(/\s/)[0]),
  list: ({ ordered, start, items }) => element(ordered ? "ol" : "ul", ordered ? { start } : {}, items.map(listItem)),
  table,
  strong: wrapIn("strong"),
  em: wrapIn("em"),
  del: wrapIn("del"),
  br: () => "\n",
  escape: ({ raw }) => raw.slice(1),
  codespan: ({ raw }) => element("code", {}, [showTabs(raw).replace(/^(`+)( ?)([^]*?)\2\1$/, "$3")]),
  link: (token) => (token.raw.startsWith("[") ? link(token, token.href, nodesOf(token.tokens)) : bareLink(token)),
  // Loading an image would be a request to another site.
  image: (token) => link(token, token.href, [/\[(.*?)\]/s.exec(token.raw)[1] || token.href]),
};

// Shows text that may grow. Blocks that have not changed keep their nodes.
class MarkdownView {
  node = element("div", { className: "answer" });
  #text = "";
  #blocks = [];

  show(text) {
    if (text === this.#text) return;
    this.#text = text;
    try {
      // An unfinished fence is recognised only if its last line has ended.
      this.#blocks = marked.lexer(`${hideTabs(text).trimEnd()}\n`).map((token, place) => {
        const old = this.#blocks[place];
        return old?.raw === token.raw ? old : { raw: token.raw, nodes: blocksOf([token]) };
      });
    } catch {  // nested too deeply for the stack
      this.#blocks = [{ nodes: [element("p", {}, [text])] }];
    }
    setChildren(this.node, this.#blocks.flatMap((block) => block.nodes));
  }
}
