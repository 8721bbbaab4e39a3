// Shows the view that the address names. A view has a `node`, and may have the functions `update`, `keys`, `undone`,
// and `field` for the input that takes what is typed.

import { el, failure, fill, redraw, waiting } from "./dom.js";
import { press } from "./keys.js";
import { flush, onOutbox } from "./outbox.js";
import { connection, onState, poll, state } from "./state.js";
import { showStatus } from "./status.js";
import { onUndo, showLast, undo } from "./undo.js";
import { audit } from "./views/audit.js";
import { classes } from "./views/classes.js";
import { explore } from "./views/explore.js";
import { finish } from "./views/finish.js";
import { history as past } from "./views/history.js";
import { label } from "./views/label.js";
import { review } from "./views/review.js";

const VIEWS = new Map(Object.entries({ explore, label, review, classes, audit, finish, history: past }));
const main = document.querySelector("main");
const starting = el("section", { class: "card single" });
let view = null;

function route() {
  if (state.phase !== "ready") return;
  let [name, query] = location.hash.slice(1).split("?");
  if (!VIEWS.has(name)) {
    name = state.classes.some((one) => one.name !== state.other) ? "label" : "explore";
    history.replaceState(null, "", `#${name}`);
  }
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
  view = VIEWS.get(name)(new URLSearchParams(query));
  fill(main, view.node);
  scrollTo(0, 0);
  main.focus({ preventScroll: true });
  view.update?.();
}

function showStart() {
  view = null;
  if (!starting.isConnected) fill(main, starting);
  redraw(starting, [state.phase, state.loading, connection.error?.message], () => {
    if (state.phase === "failed") return failure("Labelling could not start", state.error);
    if (connection.error) return failure("No connection", connection.error.message);
    return waiting("Reading the documents", state.loading ?? {});
  });
}

onState(() => {
  flush();
  showStatus();
  showLast();
  if (state.phase !== "ready") showStart();
  else if (view) view.update?.();
  else route();
});
onOutbox(showStatus);
onOutbox(showLast);
onUndo((change) => view?.undone?.(change));
addEventListener("hashchange", route);

const showKeys = () => document.getElementById("keys").showModal();
const everywhere = {
  "?": showKeys,
  "Ctrl+Z": undo,
  "Shift+ArrowLeft": () => document.querySelector("nav a:has(+ [aria-current])")?.click(),
  "Shift+ArrowRight": () => document.querySelector("nav [aria-current] + a")?.click(),
  Escape: () => main.focus({ preventScroll: true }),
};
document.getElementById("show-keys").addEventListener("click", showKeys);
document.addEventListener("keydown", (event) => {
  if (!document.querySelector("dialog[open]")) press(event, { ...everywhere, ...view?.keys?.() }, view?.field?.());
});

// The second half of a double click lands on whatever the first has brought up, which nobody has read.
function ignoreSecondClick(event) {
  const changing = ":is(.chooser, .row, .together, .history, .alert, .classes, #last) button";
  if (event.detail > 1 && event.target.closest(changing)) event.stopPropagation();
}
document.addEventListener("click", ignoreSecondClick, { capture: true });

showStart();
poll();
