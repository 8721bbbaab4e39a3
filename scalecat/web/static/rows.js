// A list of documents whose labels can be set, one at a time or several at once.

import { post } from "./api.js";
import { chooser } from "./chooser.js";
import { button, className, dialog, el, fill, note, plural, redraw } from "./dom.js";
import { press } from "./keys.js";
import { onOutbox, outbox, refused, send, unsent } from "./outbox.js";
import { ticksOfList } from "./pages.js";
import { aroundMatch, language, marked } from "./reading.js";
import { onState, state } from "./state.js";
import { inWords } from "./undo.js";

const FOLDED = 280; // characters shown of a long document until it is opened

let refreshedAt = null;

/** The rows follow what an undo, another tab or an editor did to their labels. */
async function refreshRows() {
  const nodes = [...document.querySelectorAll(".row")];
  const [now, made] = [`${state.seen} ${outbox.made}`, outbox.made];
  if (nodes.length === 0 || now === refreshedAt || unsent().length > 0) return;
  refreshedAt = now;
  const body = { sheet: nodes[0].sheet, ids: nodes.map(({ doc }) => doc.id) };
  const found = await post("documents", body).catch(() => (refreshedAt = null));
  if (!found || made !== outbox.made) return;
  const present = new Map(found.documents.map((doc) => [doc.id, doc]));
  for (const node of nodes) {
    Object.assign(node.doc, present.get(node.doc.id));
    node.showLabels();
  }
}

onState(refreshRows);
onOutbox(() => document.querySelectorAll(".row.pending").forEach((row) => row.showLabels()));

function ask(title, doc, above, onAnswer) {
  const close = () => box.close();
  const answer = (labels, seen = state.seen) => {
    close();
    onAnswer(labels, seen);
  };
  const remove = doc.labels && !doc.in_source && button("Remove label", () => answer(null));
  const actions = [remove, button("Cancel", close, { class: "quiet" })];
  const choices = chooser(doc, { onAnswer: answer, actions });
  const box = dialog(title, above, choices.node);
  box.addEventListener("keydown", (event) => press(event, { ...choices.keys, Escape: close }, choices.input));
  choices.focus();
}

function excerpt(text, words) {
  const node = el("p", { dir: "auto", lang: language(text) });
  if (text.length <= FOLDED) return fill(node, marked(text, words));
  const fold = () => {
    const open = node.classList.toggle("open");
    fill(node, marked(open ? text : aroundMatch(text, words, FOLDED), words));
    toggle.textContent = open ? "Show less" : "Show all";
  };
  const toggle = button("", fold, { class: "link" });
  node.classList.add("open");
  fold();
  return [node, toggle];
}

/** Ask for the labels of these rows, and send them as one change. With several labels, those of many are added to. */
function label(nodes) {
  const [{ doc, sheet }, isOne] = [nodes[0], nodes.length === 1];
  const onScreen = nodes.map((node) => node.doc.labels);
  const path = sheet === "audit" ? "audit/label" : "label";

  function set(labels, seen) {
    const add = !isOne && state.multi_label && labels?.length > 0;
    const answers = nodes.map((node, index) => ({ id: node.doc.id, labels, expected: onScreen[index], add }));
    const what = isOne ? inWords(labels) : `${plural(nodes.length, "document")}: ${inWords(labels)}`;
    const change = send(path, { answers, seen }, { what, texts: nodes.map((node) => node.doc.text) });
    for (const node of nodes) {
      node.doc.labels = add ? [...new Set([...(node.doc.labels ?? []), ...labels])] : labels;
      node.doc.skipped = false;
      node.change = change;
      node.showLabels();
    }
    nodes[0].onTick(nodes, false);
  }

  if (isOne) {
    const start = el("p", { class: "excerpt", dir: "auto" }, doc.text.slice(0, FOLDED));
    return ask("Label this document", { ...doc }, start, set);
  }
  const labelled = plural(onScreen.filter(Boolean).length, "of them has", "of them have");
  const effect = state.multi_label
    ? note(`${labelled} labels already. What you choose is added to those. “None of these” replaces them.`)
    : el("p", { class: "problem" }, `${labelled} a label already, which this replaces.`);
  ask(`Label ${plural(nodes.length, "document")}`, { labels: null }, onScreen.some(Boolean) && effect, set);
}

function row(doc, { onTick, words, sheet }) {
  const onchange = () => onTick([node], box.checked);
  const box = el("input", { type: "checkbox", "aria-label": doc.text.slice(0, 80), onchange });
  const labels = button("", () => label([node]), { class: "labels" });
  const node = el("li", { class: "row" }, box, el("div", {}, excerpt(doc.text, words)), labels);

  function showLabels() {
    const pending = Boolean(node.change) && [...unsent(), ...refused()].some(({ body }) => body.change === node.change);
    node.classList.toggle("pending", pending);
    labels.classList.toggle("given", doc.labels !== null);
    const names = doc.labels?.length === 0 ? "No label applies" : (doc.labels?.map(className) ?? "Label…");
    const remark = pending ? "not saved yet" : doc.skipped && "skipped";
    redraw(labels, [doc.labels, remark], () => [names, remark && el("small", {}, remark)]);
  }

  Object.assign(node, { doc, sheet, box, onTick, showLabels });
  showLabels();
  return node;
}

/** `ticked` ticks the unlabeled documents of a list that has no pages. `words` are marked in the texts. */
export function rows(documents, { ticked = false, words = [], sheet = "labels" } = {}) {
  const ticks = ticked ? new Map() : ticksOfList;
  const all = documents.map((doc) => row(doc, { onTick, words, sheet }));
  const chosen = () => [...ticks.values()];
  const together = button("", () => label(chosen()));
  const tickAll = button("Tick all", () => onTick(all, true), { class: "quiet" });
  const untickAll = button("Untick all", () => onTick(chosen(), false), { class: "quiet" });

  function onTick(nodes, isTicked) {
    for (const node of nodes) {
      node.box.checked = isTicked;
      if (isTicked) ticks.set(node.doc.id, node);
      else ticks.delete(node.doc.id);
    }
    together.textContent = `Label the ${ticks.size} ticked…`;
    together.disabled = untickAll.disabled = ticks.size === 0;
  }

  const atFirst = all.filter(({ doc }) => (ticked ? !doc.labels : ticks.has(doc.id)));
  onTick(atFirst, true);
  return [el("ul", { class: "rows" }, all), el("div", { class: "bar together" }, together, tickAll, untickAll)];
}
