// Undo, which works in every view, and the line under the header that says what it would take back.

import { button, el, kbd, plural, redraw } from "./dom.js";
import { discard, onSaved, recent, refused, send } from "./outbox.js";
import { state, tab } from "./state.js";

const listeners = [];
let outcome = null; // of the latest undo, until there is another change

/** The listener gets {id, what}, and for a change of one document also {sheet, document, text}. */
export const onUndo = (listener) => listeners.push(listener);

export function inWords(labels) {
  return labels === null ? "Label removed" : labels.join(", ") || "No label applies";
}

function summary({ path, body, what, text }) {
  const sheet = path === "audit/label" ? "audit" : "labels";
  return { id: body.change, what, ...(body.id !== undefined && { sheet, document: body.id, text }) };
}

function latest() {
  const changes = new Map((state.undoable ?? []).map((change) => [change.id, change]));
  for (const entry of recent()) {
    if (entry.path === "undo") changes.delete(entry.body.undoes);
    else if (entry.body.tab === tab) changes.set(entry.body.change, summary(entry));
  }
  return [...changes.values()].at(-1);
}

export function undo() {
  const change = latest();
  if (!change) return;
  send("undo", { undoes: change.id }, { what: change.what });
  listeners.forEach((listener) => listener(change));
}

onSaved(({ path, body, what }, left) => {
  outcome = null;
  if (path !== "undo") return;
  discard(refused().filter((entry) => entry.body.change === body.undoes));
  outcome = `Took back: ${what}.`;
  if (left > 0) outcome += ` ${plural(left, "document keeps its", "documents keep their")} later label.`;
});

export function showLast() {
  const [line, change] = [document.getElementById("last"), latest()];
  line.hidden = state.phase !== "ready";
  redraw(line, [change, outcome], () => [
    el(
      "span",
      { class: "clipped", role: "status" },
      outcome && el("bdi", { class: "outcome" }, outcome),
      change && ["Last: ", el("b", {}, el("bdi", {}, change.what)), " ", el("bdi", {}, change.text?.slice(0, 200))],
    ),
    button(["Undo", kbd("U")], undo, { class: "quiet", disabled: !change }),
    el("a", { href: "#history" }, "History"),
  ]);
}
