// Shows the view that the address names. A view has a `node`, and may have the functions `update`, `keys`, `undone`,
// and `field` for the input that takes what is typed.

import { el, failure, fill, redraw, waiting } from "./dom.js";
import { afterPause, keyboard } from "./keys.js";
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
const everywhere = { "?": showKeys, "/": () => view?.field?.()?.focus(), u: afterPause(undo) };
for (const name of VIEWS.keys()) everywhere[name[0].toUpperCase()] = afterPause(() => (location.hash = name));
const press = keyboard(
  () => ({ ...everywhere, ...view?.keys?.() }),
  () => view?.field?.(),
);
document.getElementById("show-keys").addEventListener("click", showKeys);
document.addEventListener("keydown", (event) => {
  if (event.target.closest("dialog") || document.querySelector("dialog[open]")) return;
  if (event.key === "Escape") (main.querySelector(".text") ?? main).focus({ preventScroll: true });
  press(event);
});

// The second half of a double click lands on whatever the first has brought up, which nobody has read.
function ignoreSecondClick(event) {
  if (event.detail < 2 || !event.target.closest(":is(.chooser, .row, .together, .history, .alert, .classes) button"))
    return;
  event.stopPropagation();
}
document.addEventListener("click", ignoreSecondClick, { capture: true });

showStart();
poll();
