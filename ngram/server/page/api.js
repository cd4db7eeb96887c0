// Calling the server, and knowing which answers are still current.

const SLOW_MS = 2000, MOST_IN_FLIGHT = 2;

export class Refusal extends Error {
  constructor(message, status = 0, options = []) {
    super(message);
    this.status = status;
    this.options = options;
    // No answer, an unknown token and an unknown model all mean that the server may have changed.
    this.isAboutServer = [0, 401, 404].includes(status);
  }
}

const doubtServer = () => dispatchEvent(new Event("serverdoubt"));

export async function call(route, body, signal) {
  const token = sessionStorage.getItem("token");
  const headers = token ? { authorization: `Bearer ${token}` } : {};
  const request = body && { method: "POST", body: JSON.stringify(body, wellFormed) };
  if (body) headers["content-type"] = "application/json";
  let response, content;
  try {
    response = await fetch(`api/${route}`, { headers, signal, ...request });
    content = await response.json();
  } catch {
    throw new Refusal("The server does not answer. Is it still running?");
  }
  if (!response.ok) throw new Refusal(content.error, response.status, content.options);
  return content;
}

// Cutting a string can leave half of an emoji, which is not valid JSON text.
function wellFormed(key, value) {
  return typeof value === "string" ? value.replace(/\p{Surrogate}/gu, "\ufffd") : value;
}

// A part of the page that shows the answer to the newest of its questions. One rule holds for all:
// an answer is stale once the question differs. A stale answer is dimmed while the next is awaited.
// It is cleared if the model has changed, if the question is withdrawn, or if that is refused.
export class Latest {
  static #all = [];
  static #connection = new AbortController();
  #question = null;
  #inFlight = 0;

  // `show(results, question, answer)` clears the part when given no results.
  constructor(route, part, show, fail = () => {}) {
    Object.assign(this, { route, part, show, fail });
    Latest.#all.push(this);
  }

  static withdrawAll() {
    Latest.#connection.abort();
    Latest.#connection = new AbortController();
    for (const each of Latest.#all) each.ask(null);
  }

  get isStale() {
    return this.part.ariaBusy === "true";
  }

  // A question that is asked already is not sent again. Null withdraws the last one.
  ask(body) {
    const key = JSON.stringify(body), last = this.#question;
    if (key === (last?.key ?? "null") && !last?.mayPass) return;
    if (last && last.body.model !== body?.model) this.show([], last.body, {});
    this.#question = body && { body, key };
    this.part.ariaBusy = Boolean(body);
    this.#send();
  }

  async #send() {
    const question = this.#question;
    if (!question || question.isSent || this.#inFlight >= MOST_IN_FLIGHT) return;
    question.isSent = true;
    this.#inFlight++;
    const watch = setInterval(doubtServer, SLOW_MS);
    const answer = await call(this.route, question.body, Latest.#connection.signal).catch((error) => error);
    clearInterval(watch);
    this.#inFlight--;
    if (question !== this.#question) return this.#send();
    this.part.ariaBusy = false;
    this.show(answer.results ?? [], question.body, answer);
    if (!(answer instanceof Error)) return;
    question.mayPass = answer.status !== 400;
    if (answer.isAboutServer) doubtServer();
    this.fail(answer);
  }
}

// Some text in the model's own language, to fill a view before anything is typed.
export async function exampleSentence(model, place) {
  const asked = { model: model.name, k: 5, max_words: model.tokenizer.name === "chars" ? 60 : 14 };
  const { results } = await call("complete", asked).catch(() => ({ results: [] }));
  const longestFirst = results.sort((a, b) => b.text.length - a.text.length);
  return (longestFirst[place] ?? longestFirst[0])?.text ?? "";
}
