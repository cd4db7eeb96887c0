// Generate: random text, and blanks.

import { Latest, call, exampleSentence } from "./api.js";
import {
  argumentsOf, byId, clearError, element, number, piecesOf, showError, slices, worded,
} from "./dom.js";

const sampleForm = byId("sample"), fillForm = byId("fill");
let model, example = "";

// Sends the form's arguments when it is submitted, and lists what `draw` makes of the answer.
function connect(form, list, moreArguments, draw) {
  let isByUser;
  const latest = new Latest(form.id, list, (...answer) => {
    clearError(form);
    list.replaceChildren(...draw(...answer));
  }, (error) => {
    showError(form, error);
    if (isByUser) form.querySelector(".error")?.scrollIntoView({ block: "nearest" });
  });
  form.onsubmit = (event) => {
    event.preventDefault();
    isByUser = Boolean(event.submitter);
    latest.ask({ model: model.name, ...moreArguments(), ...argumentsOf(form) });
  };
  return latest;
}

// The page picks the seed, so that a lucky result can be had again.
const randomSeed = () => ({ seed: Math.floor(Math.random() * 100000) });

connect(sampleForm, byId("samples"), randomSeed, (results, { seed }, { notices = [], options = [] }) => {
  byId("sample-notices").textContent = notices.map((each) => worded(each, options, sampleForm)).join(" ");
  Object.assign(byId("keep-seed"), { hidden: !results.length, textContent: `Seed ${seed}`, value: seed });
  byId("copy").hidden = !results.length;
  const lines = results.map(({ text }) => element("li", { dir: "auto" }, text));
  if (model.kept_sentences) showSources(lines, model);
  return lines;
});

// One at a time, and only while the lines are shown. The style sheet prints them, so they are not
// copied with the text.
async function showSources(lines, { name }) {
  for (const line of lines) {
    const { results } = await call("sources", { model: name, text: line.textContent }).catch(() => ({}));
    if (!results || !line.isConnected) return;
    line.dataset.sources = results.map(({ text }) => `↳ ${text}`).join("\n");
  }
}

const fillings = connect(fillForm, byId("fillings"), () => ({ text: "", k: 5 }), (results, asked, answer) => {
  byId("no-fillings").hidden = answer.results?.length !== 0;
  return results.map(({ text, spans, logprob }) => {
    const figure = element("small", { title: "log-probability", dir: "ltr" });
    figure.textContent = number(logprob ?? -Infinity, 1).replace("-", "−");
    const parts = slices(text, spans).map((part, i) => (i % 2 ? element("mark", {}, part) : part));
    return element("li", { dir: "auto" }, element("span", {}, ...parts), figure);
  });
});

byId("keep-seed").onclick = ({ target }) => (sampleForm.elements.seed.value = target.value);
byId("copy").onclick = ({ target }) => {
  const text = [...byId("samples").children].map((line) => line.textContent).join("\n");
  // navigator.clipboard is missing on plain http from another machine, so the old way is used.
  const fillClipboard = (event) => {
    event.preventDefault();
    event.clipboardData.setData("text/plain", text);
  };
  document.addEventListener("copy", fillClipboard);
  target.textContent = document.execCommand("copy") ? "Copied" : "Not allowed";
  document.removeEventListener("copy", fillClipboard);
  setTimeout(() => (target.textContent = "Copy"), 1500);
};

export async function show(chosen) {
  if (chosen === model) return;
  model = chosen;
  sampleForm.requestSubmit();
  const field = fillForm.elements.text;
  if (field.value && field.value !== example) return fillForm.requestSubmit();
  fillings.ask(null);
  field.value = "";
  const parts = piecesOf(await exampleSentence(model, 1)), words = parts.filter((each) => each.isWordLike);
  if (chosen !== model || field.value || !words.length) return;
  words[words.length >> 1].segment = "___";
  field.value = example = parts.map((each) => each.segment).join("");
  fillForm.requestSubmit();
}
