// Generate: random text, and blanks.

import { Latest, call, exampleSentence } from "./api.js";
import { argumentsOf, byId, clearError, element, number, showError, wordsOf } from "./dom.js";

const sampleForm = byId("sample"), fillForm = byId("fill");
let model, example = "";

// Sends the form's arguments when it is submitted, and lists what `draw` makes of the answer.
function connect(form, list, moreArguments, draw) {
  const latest = new Latest(form.id, (...answer) => {
    clearError(form);
    list.ariaBusy = false;
    list.replaceChildren(...draw(...answer));
  }, (error) => {
    showError(form, error);
    list.ariaBusy = false;
  });
  form.onsubmit = (event) => {
    event.preventDefault();
    list.ariaBusy = true;
    latest.ask({ model: model.name, ...moreArguments(), ...argumentsOf(form) });
  };
}

// The page picks the seed, so that a lucky result can be had again.
const randomSeed = () => ({ seed: Math.floor(Math.random() * 100000) });

connect(sampleForm, byId("samples"), randomSeed, (results, { seed }, notices) => {
  byId("sample-notices").textContent = notices.join(" ");
  Object.assign(byId("keep-seed"), { hidden: false, textContent: `Seed ${seed}`, value: seed });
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

connect(fillForm, byId("fillings"), () => ({ text: "", k: 5 }), (results, asked) =>
  results.map(({ text, logprob }) => {
    const figure = element("small", { title: "log-probability", dir: "ltr" });
    figure.textContent = number(logprob ?? -Infinity, 1).replace("-", "−");
    return element("li", { dir: "auto" }, element("span", {}, ...marked(text, asked.text)), figure);
  }));

// The text, with what stands in place of the template's blanks marked.
function marked(text, template) {
  const [opening, ...rest] = template.trim().split(/_{3,}/).map((part) => part.trim());
  if (!text.startsWith(opening)) return [text];
  const parts = [opening];
  let at = opening.length;
  for (const [i, fixed] of rest.entries()) {
    if (!fixed && i < rest.length - 1) continue;
    const end = i < rest.length - 1 ? text.indexOf(fixed, at + 2) : text.lastIndexOf(fixed);
    if (end < at) return [text];
    const [, before, word, after] = text.slice(at, end).match(/^(\s*)(.*?)(\s*)$/s);
    parts.push(before, element("mark", {}, word), after, fixed);
    at = end + fixed.length;
  }
  return [...parts, text.slice(at)];
}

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
  const parts = wordsOf(await exampleSentence(model, 1));
  const words = parts.filter((each) => each.isWordLike), field = fillForm.elements.text;
  if (chosen !== model || field.value !== example || !words.length) return;
  words[words.length >> 1].segment = "___";
  field.value = example = parts.map((each) => each.segment).join("");
  fillForm.requestSubmit();
}
