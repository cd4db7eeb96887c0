// Write: grey text, next words and whole sentences, for the text before the caret.

import { Latest } from "./api.js";
import { byId, element, label, moveFocus, wordsOf } from "./dom.js";

// Characters sent: enough for any context, and the server's limit when it is to learn from them.
const CONTEXT = 1000, LEARNED = 20000;
const WORDS_SHOWN_BEFORE_AN_ENDING = 3;

const draft = byId("draft"), ghost = byId("ghost");
let model, asked = null, isTabWaiting = false;

const beforeCaret = () => draft.value.slice(0, draft.selectionStart);
const choices = () => [...document.querySelectorAll("#words button, #endings button")];

const hints = new Latest("hints", ([{ added, words, texts }], { text }) => {
  byId("write-error").textContent = "";
  setGhost(added);
  byId("spoken").textContent = ghost.textContent;
  offer("words", words.map((word, i) => choice(text, texts[i], true, label(word))));
  if (isTabWaiting && !takeGhost()) choices()[0]?.focus();
  isTabWaiting = false;
}, (error) => {
  isTabWaiting = false;
  byId("write-error").textContent = error.message;
  setGhost("");
  offer("words", []);
});

const endings = new Latest("complete", (found, { prompt }) => {
  byId("endings-error").textContent = "";
  const lead = element("span", {}, lastWords(prompt));
  offer("endings", found.map(({ added }) =>
    choice(prompt, prompt + added, false, lead.cloneNode(true), added)));
}, (error) => {
  byId("endings-error").textContent = error.status ? error.message : "";
  offer("endings", []);
});

function lastWords(text) {
  const line = text.slice(text.lastIndexOf("\n") + 1);
  const from = wordsOf(line).filter((each) => each.isWordLike).at(-WORDS_SHOWN_BEFORE_AN_ENDING);
  return from?.index ? `…${line.slice(from.index)}` : line;
}

// The old buttons stay until the new ones come, so nothing flickers.
function offer(id, buttons) {
  const focused = [...byId(id).children].indexOf(document.activeElement);
  byId(id).replaceChildren(...buttons);
  if (focused >= 0) (buttons[focused] ?? draft).focus();
}

function choice(from, to, isWord, ...content) {
  const button = element("button", { className: "prose", dir: "auto" }, ...content);
  const madeFor = asked;
  button.onmousedown = (event) => event.preventDefault(); // keeps a phone's keyboard open
  button.onclick = () => {
    if (beforeCaret() !== madeFor) return draft.focus();
    let same = 0;
    for (const character of from) {
      if (!to.startsWith(character, same)) break;
      same += character.length;
    }
    replace(from.length - same, to.slice(same) + (isWord && isSpaced(to) ? " " : ""));
  };
  return button;
}

function isSpaced(text) {
  const unspaced = /[\s\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{sc=Thai}]$/u;
  const isSpaceNext = /\s/.test(draft.value.charAt(draft.selectionEnd));
  return model.tokenizer.name !== "chars" && !unspaced.test(text) && !isSpaceNext;
}

// Unlike setting the value, this leaves the browser's undo working.
function replace(erased, text) {
  draft.focus();
  draft.setSelectionRange(draft.selectionStart - erased, draft.selectionEnd);
  document.execCommand("insertText", false, text);
}

function setGhost(text) {
  ghost.textContent = draft.selectionStart === draft.value.length && draft.value ? text : "";
  byId("take").disabled = !ghost.textContent;
}

function takeGhost() {
  const text = ghost.textContent;
  if (text) replace(0, text);
  return Boolean(text);
}

function refresh() {
  const text = beforeCaret();
  byId("typed").textContent = draft.value;
  byId("words").dir = getComputedStyle(draft).direction;
  // Typing what the grey text says leaves the rest of it in place.
  const expected = asked + ghost.textContent;
  const isAsExpected = asked !== null && text.startsWith(asked) && expected.startsWith(text);
  setGhost(isAsExpected ? expected.slice(text.length) : "");
  if (text === asked) return;
  asked = text;
  const learn = byId("learn").checked, confidence = byId("confidence").valueAsNumber;
  byId("confidence-shown").value = `${Math.round(100 * confidence)}% sure`;
  hints.ask({ model: model.name, text: text.slice(learn ? -LEARNED : -CONTEXT), learn, confidence });
  endings.ask({ model: model.name, prompt: text.slice(-CONTEXT) });
}

function askAgain() {
  asked = null;
  refresh();
}

draft.oninput = () => {
  isTabWaiting = false;
  refresh();
};
draft.onkeyup = draft.onclick = refresh; // the caret may have moved
draft.onblur = () => (isTabWaiting = false);
draft.onkeydown = (event) => {
  if (event.isComposing || event.shiftKey || event.ctrlKey || event.altKey || event.metaKey) return;
  if (event.key === "Tab") {
    // A Tab that comes before the answer waits for it. With no grey text, Tab moves on as usual.
    const isTaken = takeGhost();
    isTabWaiting = !isTaken && hints.isWaiting && !isTabWaiting;
    if (isTaken || isTabWaiting) event.preventDefault();
  } else if (event.key === "Escape") {
    setGhost("");
  } else if (event.key === "ArrowDown" && draft.selectionStart === draft.value.length) {
    event.preventDefault();
    choices()[0]?.focus();
  }
};
byId("words").onkeydown = byId("endings").onkeydown = (event) => {
  if (event.key === "Escape") draft.focus();
  else moveFocus(event, [draft, ...choices()]);
};
byId("take").onmousedown = (event) => event.preventDefault();
byId("take").onclick = takeGhost;
byId("learn").onchange = byId("confidence").oninput = askAgain;

export function show(chosen) {
  model = chosen;
  askAgain();
}
