// Write: grey text, next words and whole sentences for the caret's place, and corrections.
// The server says how each goes into the text, as an edit: see generation/suggest.py.

import { Latest } from "./api.js";
import { byId, element, keep, label, moveFocus, slices, tell, wordsOf } from "./dom.js";

// Characters sent: enough for any context, and the server's limit where it reads the whole text.
const CONTEXT = 1000, LONGEST = 20000;
const WORDS_SHOWN_BEFORE_AN_ENDING = 3, CORRECTIONS_SHOWN = 3, PAUSE_MS = 300;

const draft = byId("draft"), ghost = byId("ghost");
let model, isComposing = false, isReplacing = false, pause;
let asked; // the text before the caret, at the newest question
let grey = null; // the grey text, its edit, and the text that it follows
let spaced = null; // the text just after a suggestion added a space, and what would remove the space
let wanted = null; // a choice that was made while its answer was stale
let checked; // the text that corrections were last asked for, and where the part sent begins
let foundTypos = [], typos = []; // those of the last answer, and those that still apply

const before = () => draft.value.slice(0, draft.selectionStart);
const after = () => draft.value.slice(draft.selectionEnd);
const choices = () => [...document.querySelectorAll("#write .choice")];

// Changing the text

// Unlike setting the value, this leaves the browser's undo working.
function replace(start, end, text, caret = start + text.length) {
  isReplacing = true;
  if (isComposing) draft.blur(); // or the input method's next letter would overwrite the text
  draft.focus();
  // Letters that stay are left alone, so that undoing does not select them.
  for (const character of text) {
    if (start >= end || !draft.value.startsWith(character, start)) break;
    start += character.length;
    text = text.slice(character.length);
  }
  // Moving the selection parts this change from the typing around it, for undo.
  const select = (from, to) => (draft.select(), draft.setSelectionRange(from, to));
  select(start, end);
  if (text || start < end) document.execCommand(text ? "insertText" : "delete", false, text);
  select(caret, caret);
  isReplacing = false;
  spaced = wanted = null;
  refresh();
  revealEnd();
}

function apply({ typed, rest, text, space, closers }) {
  const start = draft.selectionStart - typed.length;
  const caret = start + text.length + (closers ? space.length : 0);
  grey = null;
  replace(start, draft.selectionEnd + rest.length, text + space, caret);
  if (closers) spaced = { text: before(), closers };
}

function onTyped() {
  if (isReplacing) return;
  const last = spaced, text = before();
  wanted = null;
  if (!isComposing) spaced = null;
  const added = last && !isComposing && text.startsWith(last.text) ? text.slice(last.text.length) : "";
  if (added && last.closers.includes(added[0])) return replace(last.text.length - 1, text.length, added);
  refresh();
  revealEnd();
}

// A stale edit is never applied. The choice waits, and is taken if the next answer has it too.
function take(source, name, edit) {
  refresh();
  if (source.isStale) wanted = { source, name };
  else if (draft.selectionStart === draft.selectionEnd) apply(edit);
  draft.focus();
}

function takeGrey() {
  refresh();
  if (!ghost.textContent) return false;
  apply({ ...grey.edit, typed: grey.edit.typed + draft.value.slice(grey.follows.length) });
  return true;
}

// Showing the answers

const hints = new Latest("hints", byId("words"), ([found]) => {
  const { added, edit, words = [], edits } = found ?? {};
  tell(byId("write-error"));
  grey = added ? { added, edit, follows: asked } : null;
  drawMirror();
  revealEnd();
  byId("spoken").textContent = ghost.textContent;
  const isTabWaiting = wanted?.name === null;
  offer(hints, words.map((word, i) => [word, edits[i], label(word)]));
  if (isTabWaiting && found && !takeGrey()) choices()[0]?.focus();
}, (error) => tell(byId("write-error"), error));

const endings = new Latest("endings", byId("endings"), (found, { text }) => {
  tell(byId("endings-error"));
  offer(endings, found.map(({ added, edit }) =>
    [edit.text, edit, element("span", {}, lastWords(text)), added]));
}, (error) => tell(byId("endings-error"), error));

const corrections = new Latest("corrections", byId("corrections"), (found, { text }) => {
  const parts = slices(text, found.map(({ start, end }) => [start, end]));
  let end = checked.from;
  foundTypos = found.map(({ typed, word }, i) => {
    end += parts[2 * i].length + typed.length;
    return { start: end - typed.length, end, typed, word, upTo: checked.text.slice(0, end + 1) };
  });
  drawMirror();
  offerCorrections();
}, (error) => (byId("check").parentElement.hidden = error.status === 400)); // not a model of words

function lastWords(text) {
  const line = text.slice(Math.max(text.lastIndexOf("\n") + 1, text.length - CONTEXT));
  const from = wordsOf(line).filter((each) => each.isWordLike).at(-WORDS_SHOWN_BEFORE_AN_ENDING);
  return from?.index ? `…${line.slice(from.index)}` : line;
}

function offer(source, offers) {
  showButtons(source.part, offers.map(([name, edit, ...content]) =>
    button(() => take(source, name, edit), ...content)));
  if (wanted?.source !== source) return;
  const [, edit] = offers.find(([name]) => name === wanted.name) ?? [];
  wanted = null;
  if (edit) apply(edit);
}

// The ones nearest the caret. Taking one leaves the caret with the text that it was in.
function offerCorrections() {
  const distance = ({ start }) => Math.abs(start - draft.selectionStart);
  const nearest = typos.toSorted((a, b) => distance(a) - distance(b)).slice(0, CORRECTIONS_SHOWN);
  showButtons(corrections.part, typos.filter((each) => nearest.includes(each)).map(({ start, end, typed, word }) => {
    const made = button(() => {
      const caret = draft.selectionEnd, last = spaced;
      replace(start, end, word, caret > start ? Math.max(caret, end) + word.length - typed.length : caret);
      spaced = last && { ...last, text: before() };
    }, element("s", {}, typed), " ", word);
    made.ariaLabel = `Change ${typed} to ${word}`;
    return made;
  }));
}

function button(onclick, ...content) {
  const onmousedown = (event) => event.preventDefault(); // keeps a phone's keyboard open
  return element("button", { className: "choice prose", dir: "auto", onclick, onmousedown }, ...content);
}

function showButtons(part, buttons) {
  const focused = [...part.children].indexOf(document.activeElement);
  part.replaceChildren(...buttons);
  if (focused >= 0) (buttons[focused] ?? draft).focus();
}

// Grey text and corrections outlast a keystroke as long as the text still agrees with them.
function drawMirror() {
  const text = draft.value, expected = grey ? grey.follows + grey.added : "";
  const isAtEnd = text && draft.selectionStart === text.length;
  const agrees = isAtEnd && expected.startsWith(text) && text.startsWith(grey.follows);
  ghost.textContent = agrees ? expected.slice(text.length) : "";
  byId("take").disabled = !ghost.textContent;
  // A word at the very end may be only half typed.
  typos = foundTypos.filter(({ upTo, end }) => end < upTo.length && text.startsWith(upTo));
  const marked = typos.flatMap(({ start, end }, i) =>
    [text.slice(typos[i - 1]?.end, start), element("u", {}, text.slice(start, end))]);
  byId("typed").replaceChildren(...marked, text.slice(typos.at(-1)?.end));
}

function revealEnd() {
  if (draft.selectionStart === draft.value.length) byId("editor").scrollTop = byId("editor").scrollHeight;
}

// Asking

function refresh() {
  if (!model || isReplacing) return;
  const learn = byId("learn").checked, confidence = byId("confidence").valueAsNumber;
  byId("confidence-shown").value = `${Math.round(100 * confidence)}% sure`;
  byId("words").dir = getComputedStyle(draft).direction;
  const shown = typos.length;
  drawMirror();
  if (typos.length !== shown) offerCorrections();
  asked = before();
  const text = asked.slice(learn ? -LONGEST : -CONTEXT);
  const place = { model: model.name, text, after: after().slice(0, CONTEXT), learn };
  const isCaret = draft.selectionStart === draft.selectionEnd;
  hints.ask(isCaret ? { ...place, confidence } : null);
  endings.ask(isCaret ? place : null);
  check();
}

// Corrections are for the whole text, so they are asked for in a pause.
function check() {
  clearTimeout(pause);
  if (!byId("check").checked) return corrections.ask(null);
  pause = setTimeout(() => {
    const text = draft.value, first = Math.min(text.length, draft.selectionEnd + CONTEXT) - LONGEST;
    const from = first > 0 ? text.indexOf(" ", first) + 1 : 0;
    checked = { text, from };
    corrections.ask({ model: model.name, text: text.slice(from, from + LONGEST) });
    offerCorrections(); // the caret may be nearer to others now
  }, PAUSE_MS);
}

// Keys

draft.oninput = onTyped;
draft.addEventListener("compositionstart", () => (isComposing = true));
draft.addEventListener("compositionend", () => {
  isComposing = false;
  onTyped();
});
document.addEventListener("selectionchange", () => byId("write").hidden || refresh());
draft.onblur = draft.onpointerdown = () => (wanted = null);
draft.onkeydown = (event) => {
  if (event.isComposing || event.shiftKey || event.ctrlKey || event.altKey || event.metaKey) return;
  if (event.key !== "Tab") wanted = null;
  if (event.key === "Tab") {
    // A Tab that outruns the answer to some typing waits for it, but a second one takes nothing
    // unseen. With no grey text, Tab moves on as usual.
    if (takeGrey()) return event.preventDefault();
    if (!hints.isStale || wanted) return;
    event.preventDefault();
    wanted = spaced ? {} : { source: hints, name: null };
  } else if (event.key === "Escape") {
    grey = null;
    drawMirror();
  } else if (event.key === "ArrowDown" && draft.selectionStart === draft.value.length) {
    event.preventDefault();
    choices()[0]?.focus();
  }
};

// Wherever the focus has gone, typing goes to the draft.
document.addEventListener("keydown", (event) => {
  const { key, target } = event, isChoice = target.matches(".choice");
  if (byId("write").hidden || target.matches("#draft, select")) return;
  if (isChoice) moveFocus(event, [draft, ...choices()]);
  const isShortcut = (event.ctrlKey || event.metaKey) && !event.altKey;
  const isTyping = isShortcut ? /^[vyz]$/i.test(key) : /^(\S|Backspace|Delete|Dead|Process)$/u.test(key);
  if (isTyping || (isChoice && [" ", "Escape"].includes(key))) draft.focus();
});
for (const each of [byId("take"), ghost]) {
  each.onmousedown = (event) => event.preventDefault();
  each.onclick = takeGrey;
}
for (const id of ["learn", "check", "confidence"]) byId(id).oninput = refresh;
for (const id of ["draft", "learn", "check", "confidence"]) keep(byId(id));

export function show(chosen) {
  if (chosen !== model) {
    corrections.ask(null);
    byId("check").parentElement.hidden = false;
  }
  model = chosen;
  refresh();
}
