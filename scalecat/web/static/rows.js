// A list of documents whose labels can be set, one at a time or several at once.

import { chooser } from "./chooser.js";
import { button, className, dialog, el, fill, plural, redraw } from "./dom.js";
import { dispatch } from "./keys.js";
import { onOutbox, refused, send, unsent } from "./outbox.js";
import { language, marked } from "./reading.js";

const FOLDED = 280; // characters shown of a long document until it is opened

onOutbox(() => document.querySelectorAll(".row.pending").forEach((row) => row.showLabels()));

function ask(title, doc, onAnswer) {
  const close = () => box.close();
  const answer = (labels) => {
    close();
    onAnswer(labels);
  };
  const remove = doc.labels && !doc.in_source && button("Remove label", () => answer(null));
  const actions = [remove, button("Cancel", close, { class: "quiet" })];
  const choices = chooser(doc, { onAnswer: answer, rest: () => box.focus(), onLeave: close, actions });
  const box = dialog(
    title,
    doc.text && el("p", { class: "excerpt", dir: "auto" }, doc.text.slice(0, FOLDED)),
    choices.node,
  );
  box.tabIndex = -1;
  box.addEventListener("keydown", (event) => {
    dispatch(event, choices.keys);
    const isLetter = /^(\p{L}|Process)$/u.test(event.key) && !event.ctrlKey && !event.metaKey;
    if (isLetter) choices.input.focus(); // The letter lands in the field.
  });
  (box.querySelector(".choice") ? box : choices.input).focus();
}

function excerpt(text, words) {
  const node = el("p", { dir: "auto", lang: language(text) });
  if (text.length <= FOLDED) return fill(node, marked(text, words));
  const fold = () => {
    const open = node.classList.toggle("open");
    fill(node, marked(open ? text : `${text.slice(0, FOLDED).toWellFormed()}…`, words));
    toggle.textContent = open ? "Show less" : "Show all";
  };
  const toggle = button("", fold, { class: "link" });
  node.classList.add("open");
  fold();
  return [node, toggle];
}

function row(doc, { ticked, words }) {
  const box = el("input", { type: "checkbox", checked: ticked && !doc.labels, "aria-label": doc.text.slice(0, 80) });
  const labels = button("", () => ask("Label this document", doc, set), { class: "labels" });
  const node = el("li", { class: "row" }, box, el("div", {}, excerpt(doc.text, words)), labels);
  let key = null;

  function set(chosen) {
    doc.labels = chosen;
    box.checked = false;
    key = send("label", { id: doc.id, labels: chosen }, { text: doc.text });
    node.showLabels();
  }

  node.showLabels = () => {
    const pending = key !== null && [...unsent(), ...refused()].some((entry) => entry.key === key);
    node.classList.toggle("pending", pending);
    labels.classList.toggle("given", doc.labels !== null);
    const names = doc.labels?.length === 0 ? "No label applies" : (doc.labels?.map(className) ?? "Label…");
    redraw(labels, [doc.labels, pending], () => [names, pending && el("small", {}, "not saved yet")]);
  };
  node.showLabels();
  return { node, box, set };
}

/** `ticked` ticks the unlabeled documents from the start. `words` are marked in the texts. */
export function rows(documents, { ticked = false, words = [] } = {}) {
  const all = documents.map((doc) => row(doc, { ticked, words }));
  const chosen = () => all.filter(({ box }) => box.checked);
  const count = () => {
    together.textContent = chosen().length > 0 ? `Label the ${chosen().length} ticked…` : "Tick all";
  };
  const act = () => {
    const some = chosen();
    if (some.length === 0) all.forEach(({ box }) => (box.checked = true));
    else ask(`Label ${plural(some.length, "document")}`, { labels: null }, (labels) => setAll(some, labels));
    count();
  };
  const setAll = (some, labels) => {
    some.forEach(({ set }) => set(labels));
    count();
  };
  const together = button("", act);
  count();
  const list = el(
    "ul",
    { class: "rows", onchange: count, onfocusin: count },
    all.map(({ node }) => node),
  );
  return [list, el("div", { class: "bar together" }, together)];
}
