// Blocks of code, coloured by CodeMirror's tokenizers.

const LONGEST_COLOURED_CODE = 50_000;  // a block that is being written is coloured anew for each frame
const LANGUAGE_ALIASES = { console: "shell", cuda: "c++", glsl: "c", jsonc: "json", jsonl: "json", dotenv: "shell" };

function modeOf(language) {
  const name = Object.hasOwn(LANGUAGE_ALIASES, language) ? LANGUAGE_ALIASES[language] : language;
  const found = CodeMirror.findModeByName(name) ?? CodeMirror.findModeByExtension(name);
  return found && (found.mime ?? found.mimes[0]);
}

function coloured(text, language) {
  const mode = text.length <= LONGEST_COLOURED_CODE && modeOf(language.toLowerCase());
  if (!mode) return [text];
  const pieces = [];
  try {
    CodeMirror.runMode(text, mode, (piece, style) => {
      pieces.push(style ? element("span", { className: style.replace(/\S+/g, "cm-$&") }, [piece]) : piece);
    });
    return pieces;
  } catch {  // some tokenizers throw on unbalanced code
    return [text];
  }
}

function codeBlock(text, language = "") {
  const bar = element("div", {}, [element("span", {}, [language]), copyButton(() => text)]);
  const code = element("code", {}, coloured(text, language));
  return element("div", { className: "code" }, [bar, element("pre", {}, [code])]);
}
