// Calling the server.

export class Refusal extends Error {
  constructor(message, status = 0, options = []) {
    super(message);
    this.status = status;
    this.options = options;
  }
}

export async function call(route, body) {
  const token = sessionStorage.getItem("token");
  const headers = token ? { authorization: `Bearer ${token}` } : {};
  const request = body && { method: "POST", body: JSON.stringify(body, wellFormed) };
  if (body) headers["content-type"] = "application/json";
  let response, content;
  try {
    response = await fetch(`api/${route}`, { headers, ...request });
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

const MOST_IN_FLIGHT = 2;

// A stream of questions of which only the newest matters. An older one's answer is dropped.
export class Latest {
  #newest = null;
  #inFlight = 0;

  constructor(route, show, fail) {
    Object.assign(this, { route, show, fail });
  }

  get isWaiting() {
    return this.#newest !== null;
  }

  ask(body) {
    this.#newest = { body, isSent: false };
    this.#send();
  }

  cancel() {
    this.#newest = null;
  }

  async #send() {
    const question = this.#newest;
    if (!question || question.isSent || this.#inFlight >= MOST_IN_FLIGHT) return;
    question.isSent = true;
    this.#inFlight++;
    const answer = await call(this.route, question.body).catch((error) => error);
    this.#inFlight--;
    if (question !== this.#newest) return this.#send();
    this.#newest = null;
    if (answer instanceof Error) this.fail(answer, question.body);
    else this.show(answer.results, question.body, answer.notices ?? []);
  }
}

// Some text in the model's own language, to fill a view before anything is typed.
export async function exampleSentence(model, place) {
  const asked = { model: model.name, k: 5, max_words: model.tokenizer.name === "chars" ? 60 : 14 };
  const { results } = await call("complete", asked).catch(() => ({ results: [] }));
  const longestFirst = results.sort((a, b) => b.text.length - a.text.length);
  return (longestFirst[place] ?? longestFirst[0])?.text ?? "";
}
