// Look inside: the next words after a context, and the model's facts.

import { Latest } from "./api.js";
import {
  argumentsOf, bar, byId, clearError, definitions, element, label, moveFocus, number, percent,
  probabilityBars, showError,
} from "./dom.js";

const form = byId("predict"), next = byId("next"), field = form.elements.context;
let model;
// Once a token is chosen, the context goes to the server as tokens, until the field is edited.
// Written out and read again, a quote or a dash may be another token.
let chosen = null;

const predictions = new Latest("explain_context", next, ([found], { bos }) => {
  const { earlier, text, tokens = [], unknown, next: predicted = [] } = found ?? {};
  clearError(form);
  if (found && chosen) field.value = chosen.earlier + text;
  byId("context").replaceChildren(...found ? drawContext(bos || earlier ? ["<s>", ...tokens] : tokens, unknown) : []);
  const hadFocus = next.contains(document.activeElement), rows = probabilityBars("button", predicted);
  predicted.forEach(({ word }, i) => {
    rows[i].ariaDisabled = word === "</s>" || word === "<unk>"; // nothing can be written after these
    rows[i].onclick = () => {
      if (predictions.isStale || rows[i].ariaDisabled === "true") return;
      chosen = { earlier: chosen?.earlier ?? earlier, tokens: [...tokens, word] };
      refresh();
    };
  });
  next.replaceChildren(...rows);
  if (hadFocus) rows[0]?.focus();
  const rest = 1 - predicted.reduce((sum, each) => sum + each.probability, 0);
  const hasRest = rest > 1e-4 && model.smoothing !== "stupid-backoff";
  byId("rest").textContent =
    found ? `${hasRest ? `All other tokens share ${percent(rest)}. ` : ""}Choose one to go on from it.` : "";
}, (error) => showError(form, error));

// Only the tokens that the model's order lets it see.
function drawContext(tokens, unknown) {
  const seen = tokens.slice(Math.max(tokens.length - model.order + 1, 0));
  const drawn = seen.map((token) => {
    const isUnknown = token !== "<s>" && unknown.includes(token);
    return element("bdi", { className: isUnknown ? "token unknown" : "token" }, label(token));
  });
  return seen.length ? ["The model goes by ", ...drawn] : [];
}

function refresh() {
  const tokens = chosen && { context: chosen.tokens, ...(chosen.earlier && { bos: true }) };
  predictions.ask({ model: model.name, k: 12, ...argumentsOf(form), ...tokens });
}

form.oninput = ({ target }) => {
  if (target === field) chosen = null;
  refresh();
};
form.onsubmit = (event) => event.preventDefault();
next.onkeydown = (event) => moveFocus(event, [...next.children]);

export function show(shown) {
  if (shown.name !== model?.name) chosen = null;
  model = shown;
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
