// Score: each token coloured by its surprise, in one pane or two.

import { Latest, exampleSentence } from "./api.js";
import {
  byId, definitions, element, label, moveFocus, number, percent, piecesOf, probabilityBars, spelling,
  tell,
} from "./dom.js";

// As in `ngram explain`: a shade for each three bits.
const BITS_A_SHADE = 3, SHADES = 6;

const detail = byId("detail"), scoreOf = new WeakMap();
let model, models, inspected, example = ["", ""];

const comparing = () => byId("compare").querySelector(":checked").value;
const logprobOf = (score) => score.logprob ?? -Infinity;
const bitsOf = (score) => Math.max(-logprobOf(score) / Math.LN2, 0);

class Pane {
  constructor() {
    this.card = byId("pane").content.firstElementChild.cloneNode(true);
    const parts = ["textarea", "select", ".error", ".scores", "h2", ".tokens", ".figures"];
    [this.text, this.select, this.error, this.part, this.name, this.tokens, this.figures] =
      parts.map((selector) => this.card.querySelector(selector));
    const fail = (error) => tell(this.error, error);
    this.scores = new Latest("explain_sentences", this.part, this.draw.bind(this), fail);
    this.text.oninput = this.select.onchange = refresh;
    this.tokens.onmouseover = (event) => inspect(event.target);
    this.tokens.onmouseleave = () => inspect(document.activeElement);
    this.tokens.onkeydown = (event) => moveFocus(event, [...this.tokens.querySelectorAll(".token")]);
    this.tokens.addEventListener("focusout", () => inspect(null));
    this.tokens.addEventListener("focusin", ({ target }) => {
      this.tokens.querySelector("[tabindex='0']").tabIndex = -1;
      target.tabIndex = 0;
      inspect(target);
    });
    byId("panes").append(this.card);
  }

  ask(name, text) {
    this.name.textContent = comparing() === "models" ? name : "";
    this.scores.ask({ model: name, text });
  }

  draw(sentences, body) {
    inspect(null);
    tell(this.error);
    this.tokens.replaceChildren(...sentences.map((each) => drawSentence(each, body.model)));
    this.tokens.querySelector(".token")?.setAttribute("tabindex", "0");
    const scores = sentences.flatMap((each) => each.tokens);
    const logprob = scores.reduce((sum, score) => sum + logprobOf(score), 0);
    const perplexity = number(Math.exp(-logprob / scores.length), 1);
    this.figures.replaceChildren(...definitions(scores.length ? [
      ["perplexity", hasProbabilities(body.model) ? perplexity : "none"],
      ["log-probability", number(logprob, 1).replace("-", "−")],
      ["tokens", number(scores.length)],
      ["unknown", number(scores.filter((score) => score.unknown).length)],
    ] : []));
  }
}

const hasProbabilities = (name) =>
  models.find((each) => each.name === name).smoothing !== "stupid-backoff";

function drawSentence({ text, tokens }, modelName) {
  const line = element("p", { dir: "auto" }), written = text.toLowerCase();
  let at = 0;
  tokens.forEach((score, place) => {
    // A token touches the one before it only if it did so in the text.
    const spelled = spelling(score.token).toLowerCase(), found = written.indexOf(spelled, at);
    line.append(found === at && spelled !== "</s>" ? element("wbr") : " ");
    if (found >= 0 && !/[\p{L}\p{N}]/u.test(written.slice(at, found))) at = found + spelled.length;
    const shade = Math.min(Math.floor(bitsOf(score) / BITS_A_SHADE), SHADES - 1);
    const token = element("span", { className: `token s${shade}`, tabIndex: -1 }, label(score.token));
    token.classList.toggle("unknown", score.unknown);
    token.classList.toggle("marker", score.token === "</s>");
    token.setAttribute("aria-describedby", "detail");
    scoreOf.set(token, { score, tokens, place, modelName });
    line.append(token);
  });
  return line;
}

const likeliest = new Latest("predict", detail, (predicted) => {
  detail.hidden = true;
  if (!predicted.length) return;
  const { score } = scoreOf.get(inspected), rows = probabilityBars("div", predicted);
  rows.forEach((row, i) => row.classList.toggle("own", predicted[i].word === score.token));
  drawDetail(element("h2", {}, "Likeliest here"), element("div", { className: "bars" }, ...rows));
}, () => drawDetail()); // a model that can only score still has the token's own figures

function inspect(token) {
  if (token === inspected) return;
  inspected?.classList.remove("inspected");
  inspected = scoreOf.has(token) ? token : null;
  likeliest.ask(null);
  if (!inspected) return;
  inspected.classList.add("inspected");
  const { tokens, place, modelName } = scoreOf.get(token);
  const context = tokens.slice(0, place).map((each) => each.token);
  likeliest.ask({ model: modelName, context, k: 5 });
}

function drawDetail(...rest) {
  const { score } = scoreOf.get(inspected);
  const facts = definitions([
    ["probability", percent(Math.exp(logprobOf(score)))],
    ["surprise", `${number(bitsOf(score), 1)} bits`],
    ["matched", score.unknown ? "unknown" : `${score.order}-gram`],
  ]);
  detail.replaceChildren(element("dl", { className: "figures" }, ...facts), ...rest);
  detail.hidden = false;
  const box = inspected.getBoundingClientRect(), gap = 8;
  const { offsetWidth: width, offsetHeight: height } = detail;
  const left = Math.min(box.left + (box.width - width) / 2, document.body.clientWidth - width - gap);
  const isAbove = box.bottom + height + gap > innerHeight && box.top > height + gap;
  detail.style.left = `${Math.max(left, gap)}px`;
  detail.style.top = `${scrollY + (isAbove ? box.top - height - gap : box.bottom + gap)}px`;
}

const [first, second] = [new Pane(), new Pane()];
first.select.hidden = true;

function refresh() {
  const isByModel = comparing() === "models";
  second.card.hidden = comparing() === "one";
  second.text.hidden = isByModel;
  second.select.hidden = !isByModel;
  first.ask(model.name, first.text.value);
  if (isByModel) second.ask(second.select.value, first.text.value);
  else if (!second.card.hidden) second.ask(model.name, second.text.value);
}

function withTwoSwapped(text) {
  const parts = piecesOf(text), words = parts.filter((each) => each.isWordLike);
  const a = words[words.length > 3 ? 1 : 0];
  const b = words.slice(words.length > 3 ? 3 : 1).find((each) => each.segment !== a.segment);
  if (b) [a.segment, b.segment] = [b.segment, a.segment];
  return parts.map((each) => each.segment).join("");
}

byId("compare").onchange = refresh;
document.addEventListener("keydown", (event) => event.key === "Escape" && inspect(null));

export async function show(chosen, all) {
  const isNew = chosen !== model;
  [model, models] = [chosen, all];
  if (!isNew) return;
  byId("compare").lastElementChild.hidden = models.length < 2;
  const others = models.filter((each) => each !== model);
  second.select.replaceChildren(...others.map(({ name }) => new Option(name, name)));
  refresh();
  const sentence = await exampleSentence(model, 0);
  if (chosen !== model || first.text.value !== example[0] || second.text.value !== example[1]) return;
  [first.text.value, second.text.value] = example = [sentence, withTwoSwapped(sentence)];
  refresh();
}
