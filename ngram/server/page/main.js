// The tabs, the choice of model, and the token. Each view has `show(model, models)`.

import { call } from "./api.js";
import { byId, moveFocus } from "./dom.js";
import * as generate from "./generate.js";
import * as inside from "./inside.js";
import * as score from "./score.js";
import * as write from "./write.js";

const views = { write, score, generate, inside };
const tabs = [...document.querySelectorAll("[role=tab]")];
let models = [];

function show() {
  const asked = location.hash.slice(1);
  const current = Object.hasOwn(views, asked) ? asked : "write";
  for (const name of Object.keys(views)) {
    byId(name).hidden = name !== current || !models.length;
    byId(`tab-${name}`).ariaSelected = name === current;
    byId(`tab-${name}`).tabIndex = name === current ? 0 : -1;
  }
  if (models.length) views[current].show(models[byId("model").selectedIndex], models);
}

async function start() {
  try {
    models = (await call("models")).results;
  } catch (error) {
    const isFirstAsking = error.status === 401 && !sessionStorage.getItem("token");
    const message = error.status === 401 ? "That is not this server’s token." : error.message;
    byId("start-error").textContent = isFirstAsking ? "" : message;
    byId("sign-in").hidden = error.status !== 401;
    byId("sign-in").elements.token.focus();
    return;
  }
  byId("sign-in").hidden = true;
  byId("start-error").textContent = "";
  byId("model").replaceChildren(...models.map(({ name, order }) => new Option(`${name} · ${order}-gram`)));
  show();
  byId("draft").focus();
}

for (const tab of tabs) {
  tab.onclick = tab.onfocus = () => {
    if (tab.ariaSelected === "true") return;
    history.replaceState(null, "", `#${tab.getAttribute("aria-controls")}`);
    show();
  };
  tab.onkeydown = (event) => moveFocus(event, tabs);
}
byId("sign-in").onsubmit = (event) => {
  event.preventDefault();
  // A header cannot hold other characters, and no token has them.
  sessionStorage.setItem("token", event.target.elements.token.value.trim().replace(/[^!-~]/g, "?"));
  start();
};
byId("model").onchange = window.onhashchange = show;
show();
start();
