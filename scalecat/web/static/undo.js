// Undo, which works in every view, and the line under the header that says what it would take back.

import { button, el, kbd, plural, redraw } from "./dom.js";
import { answersOf, discard, onSaved, recent, refused, send } from "./outbox.js";
import { state, tab } from "./state.js";

const listeners = [];
let outcome = null; // of the latest undo, until there is another change

/** The listener gets {id, kind, what}, and for a change of one document also {sheet, document, text, before}. */
export const onUndo = (listener) => listeners.push(listener);

export function inWords(labels) {
  return labels === null ? "Label removed" : labels.join(", ") || "No label applies";
}

function summary(entry) {
  const { path, body, what } = entry;
  const [first, second] = answersOf(entry);
  const sheet = path === "audit/label" ? "audit" : "labels";
  const about = first && !second && { sheet, document: first.id, text: first.text, before: first.expected ?? null };
  return { id: body.change, kind: path === "undo" ? "undo" : "page", what, ...about };
}

/** The last thing that the person did. If that is a refused answer, Undo withdraws it and touches no saved label. */
function latest() {
  const rejected = refused().filter(({ path, body }) => path !== "undo" && body.tab === tab);
  const placed = rejected.map((entry) => ({ ...summary(entry), position: entry.seenAfter }));
  const past = [...placed, ...(state.undoable ?? [])].sort((a, b) => a.position - b.position);
  const changes = new Map(past.map((change) => [change.id, change]));
  for (const entry of recent()) {
    if (entry.restores) return null; // Only the server knows which change stands again.
    changes.delete(entry.body.undoes);
    if (entry.body.tab === tab) changes.set(entry.body.change, summary(entry));
  }
  return [...changes.values()].at(-1);
}

export function undo() {
  const change = latest();
  if (!change) return;
  // Unlike History's "Take back", this names no tab. So the next Undo goes further back, and does not undo this one.
  send("undo", { undoes: change.id, tab: "" }, { what: takenBack(change), restores: change.kind === "undo" });
  listeners.forEach((listener) => listener(change));
}

/** What History calls the undoing of a change. */
export function takenBack({ kind, what }) {
  if (kind !== "undo") return `Took back: ${what}`;
  return what.replace(/^[^:]+/, (verb) => (verb === "Took back" ? "Did again" : "Took back"));
}

onSaved(({ path, body, what }, left) => {
  outcome = null;
  if (path !== "undo") return;
  discard(refused().filter((entry) => entry.body.change === body.undoes));
  outcome = body.tab ? "" : `${what}.`; // A "Take back" is named as the last change.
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
    button(["Undo", kbd("Ctrl Z")], undo, { class: "quiet", disabled: !change }),
    el("a", { href: "#history" }, "History"),
  ]);
}
