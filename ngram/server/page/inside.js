// Look inside: the next words after a context, and the model's facts.

import { Latest } from "./api.js";
import {
  argumentsOf, bar, byId, clearError, definitions, moveFocus, number, percent, probabilityBars,
  showError,
} from "./dom.js";

const form = byId("predict"), next = byId("next");
let model;

const predictions = new Latest("predict", (predicted, { context = "" }) => {
  clearError(form);
  const hadFocus = next.contains(document.activeElement), rows = probabilityBars("button", predicted);
  rows.forEach((row, i) => (row.onclick = () => goOn(context, predicted[i].word)));
  next.replaceChildren(...rows);
  if (hadFocus) rows[0]?.focus();
  const rest = 1 - predicted.reduce((sum, each) => sum + each.probability, 0);
  const hasRest = rest > 1e-4 && model.smoothing !== "stupid-backoff";
  byId("rest").textContent =
    `${hasRest ? `All other tokens share ${percent(rest)}. ` : ""}Choose one to go on from it.`;
}, (error) => {
  showError(form, error);
  next.replaceChildren();
});

function goOn(context, word) {
  const touches = /^[.,;:!?)\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}，،]/u.test(word);
  const space = touches || /(^|\s)$/.test(context) || model.tokenizer.name === "chars" ? "" : " ";
  if (word !== "<unk>") form.elements.context.value = word === "</s>" ? "" : context + space + word;
  refresh();
}

function refresh() {
  predictions.ask({ model: model.name, k: 12, ...argumentsOf(form) });
}

form.oninput = refresh;
form.onsubmit = (event) => event.preventDefault();
next.onkeydown = (event) => moveFocus(event, [...next.children]);

export function show(chosen) {
  model = chosen;
  const { tokenizer, ensemble, ngrams } = model;
  const facts = [
    ["Order", number(model.order)],
    ["Smoothing", model.smoothing + (model.pruned ? ", pruned" : "")],
    ["Word classes", ensemble?.classes.join(", ")],
    ["Tokenizer", tokenizer.name + (tokenizer.lowercase ? ", lowercase" : "")],
    ["Sentences", model.sentences && number(model.sentences)],
    ["Tokens", model.tokens && number(model.tokens)],
    ["Vocabulary", number(model.vocabulary)],
    ["File", model.bytes && `${number(model.bytes / 1e6, model.bytes < 1e6 ? 2 : 1)} MB`],
  ];
  byId("facts").replaceChildren(...definitions(facts.filter(([, value]) => value)));
  byId("sizes").replaceChildren(...ngrams.map((size, i) =>
    bar("div", `${i + 1}-grams`, size / Math.max(...ngrams), number(size))));
  refresh();
}
