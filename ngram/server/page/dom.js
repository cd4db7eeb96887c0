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

const NAMES = new Map([["</s>", "(end)"], ["<unk>", "(unknown)"], [" ", "␣"], ["\n", "↵"], ["\t", "⇥"]]);
export const label = (token) => NAMES.get(token) ?? token;

export const wordsOf = (text) =>
  [...new Intl.Segmenter(undefined, { granularity: "word" }).segment(text)];

export function bar(tag, name, share, figure) {
  const fill = element("i");
  fill.style.width = `${100 * share}%`;
  const parts = [element("bdi", {}, name), element("span", {}, fill), element("small", {}, figure)];
  return element(tag, { className: "row" }, ...parts);
}

export function probabilityBars(tag, predicted) {
  const most = predicted[0]?.probability || 1;
  return predicted.map(({ word, probability }) =>
    bar(tag, label(word), probability / most, percent(probability)));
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

// The message goes under the field that it is about, and calls each argument by its label.
export function showError(form, error) {
  clearError(form);
  const fields = error.options.map((name) => form.elements[name]).filter(Boolean);
  let message = error.message;
  for (const field of fields) {
    const title = [...field.labels[0].childNodes].find((node) => node.nodeValue?.trim()).nodeValue;
    message = message.replace(new RegExp(`\\b${field.name}\\b(=True)?`), `“${title.trim()}”`);
  }
  const note = element("p", { className: "error", role: "alert", id: `${form.id}-error` }, message);
  const isChanged = (each) =>
    each.type === "checkbox" ? each.checked !== each.defaultChecked : each.value !== (each.defaultValue ?? "");
  const cause = fields.find(isChanged) ?? fields[0];
  if (!cause) return form.append(note);
  cause.setAttribute("aria-invalid", "true");
  cause.setAttribute("aria-describedby", note.id);
  cause.closest("details")?.setAttribute("open", "");
  cause.labels[0].after(note);
}
