// Building the page. Text only ever becomes text nodes, never markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export const number = (value, digits = 0) =>
  value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });

export function percent(probability) {
  if (probability === 0) return "0%";
  if (probability < 1e-4) return `1 in ${(1 / probability).toLocaleString("en", ROUGHLY)}`;
  return `${number(100 * probability, probability < 0.01 ? 2 : 1)}%`;
}
const ROUGHLY = { notation: "compact", maximumSignificantDigits: 2 };

const NAMES = new Map([
  ["<s>", "(start)"], ["</s>", "(end)"], ["<unk>", "(unknown)"], [" ", "␣"], ["\n", "↵"], ["\t", "⇥"],
]);
// A symbol that is not spaced in the corpus's usual way has a sign on each side: see tokens/words.py.
const VARIANT = /^([␣‿⁓])(.+)([␣‿⁓])$/su;
const SPACINGS = { "␣␣": "spaced", "‿‿": "unspaced", "␣‿": "space before", "‿␣": "space after" };
export const spelling = (token) => token.replace(VARIANT, "$2");
export const label = (token) => NAMES.get(token) ?? spelling(token);
const spacing = (token) => (VARIANT.test(token) ? SPACINGS[token[0] + token.at(-1)] ?? "" : "");

export const wordsOf = (text) =>
  [...new Intl.Segmenter(undefined, { granularity: "word" }).segment(text)];

// The parts of an example that may be swapped or blanked: its words, or a lone word's letters.
export function piecesOf(text) {
  const words = wordsOf(text);
  if (words.filter((each) => each.isWordLike).length > 1) return words;
  return [...new Intl.Segmenter().segment(text)].map(({ segment }) => ({ segment, isWordLike: true }));
}

// The text cut at each span's ends, so that the odd parts are the spans. The server counts code
// points, where a string's own methods count UTF-16 units.
export function slices(text, spans) {
  const characters = [...text], cuts = [0, ...spans.flat()];
  return cuts.map((cut, i) => characters.slice(cut, cuts[i + 1]).join(""));
}

// The field's value outlasts a reload, in this tab alone.
export function keep(field) {
  const property = field.type === "checkbox" ? "checked" : "value";
  field[property] = JSON.parse(sessionStorage.getItem(field.id)) ?? field[property];
  field.addEventListener("input", () => sessionStorage.setItem(field.id, JSON.stringify(field[property])));
}

export function bar(tag, name, share, figure) {
  const fill = element("i");
  fill.style.width = `${100 * share}%`;
  const parts = [element("bdi", {}, name), element("span", {}, fill), element("small", {}, figure)];
  return element(tag, { className: "row" }, ...parts);
}

export function probabilityBars(tag, predicted) {
  const most = predicted[0]?.probability || 1;
  return predicted.map(({ word, probability }) => {
    const row = bar(tag, label(word), probability / most, percent(probability));
    row.firstChild.dataset.spacing = spacing(word);
    return row;
  });
}

export const definitions = (pairs) =>
  pairs.map(([term, value]) => element("div", {}, element("dt", {}, term), element("dd", {}, value)));

// Arrow keys move the focus among `items`. Left and right follow the direction of the text.
export function moveFocus(event, items) {
  const at = items.indexOf(event.target);
  if (at < 0 || event.altKey || event.ctrlKey || event.metaKey) return;
  const right = getComputedStyle(event.target.parentElement).direction === "rtl" ? -1 : 1;
  const to = {
    ArrowRight: at + right, ArrowLeft: at - right, ArrowDown: at + 1, ArrowUp: at - 1,
    Home: 0, End: items.length - 1,
  }[event.key];
  if (to === undefined) return;
  event.preventDefault();
  items[to]?.focus();
}

// A form's fields are named as the route's arguments. One left empty keeps its default.
export function argumentsOf(form) {
  const values = {};
  for (const field of form.querySelectorAll("[name]")) {
    const { name, type, value } = field;
    if (type === "checkbox") values[name] = field.checked;
    else if (field.validity.badInput) values[name] = "not a number";
    else if (value === "") continue;
    else if (type === "number") values[name] = Number(value);
    else if (type === "select-one") values[name] = JSON.parse(value);
    else if ("list" in field.dataset) values[name] = value.split(/[,，、،]/).map((w) => w.trim()).filter(Boolean);
    else values[name] = value;
  }
  return values;
}

export function clearError(form) {
  form.querySelector(".error")?.remove();
  for (const field of form.querySelectorAll("[aria-invalid]")) {
    field.removeAttribute("aria-invalid");
    field.removeAttribute("aria-describedby");
  }
}

// A message in the page's terms: an argument goes by its field's label, and advice to set one
// that has no field is left out.
export function worded(message, options, form) {
  for (const name of options) {
    const field = form?.elements[name], argument = `\\b${name}\\b(=\\w+)?`;
    const title = field && [...field.labels[0].childNodes].find((node) => node.nodeValue?.trim()).nodeValue;
    message = field
      ? message.replace(new RegExp(`(.*)${argument}`), (all, start) => `${start}“${title.trim()}”`)
      : message.replace(new RegExp(`(;|, or|, without) [^;,]*${argument}[^;,]*$`), "");
  }
  return message;
}

// With no error, or one that the top of the page reports, the note is emptied.
export function tell(note, error) {
  note.textContent = error && !error.isAboutServer ? worded(error.message, error.options) : "";
}

// The message goes under the field that it is about.
export function showError(form, error) {
  clearError(form);
  if (error.isAboutServer) return;
  const fields = error.options.map((name) => form.elements[name]).filter(Boolean);
  const note = element("p", { className: "error", role: "alert", id: `${form.id}-error` });
  note.textContent = worded(error.message, error.options, form);
  const isChanged = (each) =>
    each.type === "checkbox" ? each.checked !== each.defaultChecked : each.value !== (each.defaultValue ?? "");
  const cause = fields.find(isChanged) ?? fields[0];
  if (!cause) return form.append(note);
  cause.setAttribute("aria-invalid", "true");
  cause.setAttribute("aria-describedby", note.id);
  cause.closest("details")?.setAttribute("open", "");
  cause.labels[0].after(note);
}
