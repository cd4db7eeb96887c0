// The tabs, the choice of model, and the connection. Each view has `show(model, models)`.

import { Latest, call } from "./api.js";
import { byId, moveFocus } from "./dom.js";
import * as generate from "./generate.js";
import * as inside from "./inside.js";
import * as score from "./score.js";
import * as write from "./write.js";

const HUNG_MS = 3000, RETRY_MS = 1000;

const views = { write, score, generate, inside };
const tabs = [...document.querySelectorAll("[role=tab]")], signIn = byId("sign-in"), menu = byId("model");
let models = [], isConnected = false, attempt = null, retry;

function show() {
  const asked = location.hash.slice(1);
  const current = Object.hasOwn(views, asked) ? asked : "write";
  for (const name of Object.keys(views)) {
    byId(name).hidden = name !== current || !models.length || !signIn.hidden;
    byId(`tab-${name}`).ariaSelected = name === current;
    byId(`tab-${name}`).tabIndex = name === current ? 0 : -1;
  }
  if (!byId(current).hidden) views[current].show(models[menu.selectedIndex], models);
}

// Asks for the models at the start, and again whenever the server may have stopped or changed.
async function connect() {
  if (attempt) return;
  clearTimeout(retry);
  attempt = call("models", undefined, AbortSignal.timeout(HUNG_MS)).catch((error) => error);
  const answer = await attempt;
  attempt = null;
  if (answer instanceof Error) return disconnect(answer);
  if (isConnected && JSON.stringify(answer.results) === JSON.stringify(models)) return;
  const isOpening = !models.length || !signIn.hidden;
  [models, isConnected, signIn.hidden] = [answer.results, true, true];
  byId("start-error").textContent = "";
  const chosen = sessionStorage.getItem("model");
  menu.replaceChildren(...models.map(({ name, order }) =>
    new Option(`${name} · ${order}-gram`, name, false, name === chosen)));
  Latest.withdrawAll();
  show();
  if (isOpening) byId("draft").focus();
}

function disconnect(error) {
  isConnected = false;
  Latest.withdrawAll();
  if (error.status !== 401) {
    byId("start-error").textContent = error.message;
    retry = setTimeout(connect, RETRY_MS);
    return;
  }
  byId("start-error").textContent = sessionStorage.getItem("token") ? "That is not this server’s token." : "";
  if (signIn.hidden) signIn.reset();
  signIn.hidden = false;
  show();
  signIn.elements.token.focus();
}

for (const tab of tabs) {
  tab.onclick = tab.onfocus = () => {
    if (tab.ariaSelected === "true") return;
    history.pushState(null, "", `#${tab.getAttribute("aria-controls")}`);
    show();
  };
  tab.onkeydown = (event) => moveFocus(event, tabs);
}
signIn.onsubmit = async (event) => {
  event.preventDefault();
  await attempt; // which has the old token
  // A header cannot hold other characters, and no token has them.
  sessionStorage.setItem("token", signIn.elements.token.value.trim().replace(/[^!-~]/g, "?"));
  connect();
};
menu.onchange = () => {
  sessionStorage.setItem("model", menu.value);
  show();
};
addEventListener("hashchange", show);
addEventListener("serverdoubt", connect);
addEventListener("focus", connect); // the server may have been restarted from another window
show();
connect();
