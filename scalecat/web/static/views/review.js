// The labels, the audit's answers and the skipped documents, newest first, for correcting.

import { get } from "../api.js";
import { el, empty, note, redraw, waiting } from "../dom.js";
import { onSaved, unsent } from "../outbox.js";
import { PAGE, pages, remember, ticksOfList } from "../pages.js";
import { rows } from "../rows.js";
import { state } from "../state.js";

const SHEETS = { labels: "Labels", audit: "Audit answers", skipped: "Skipped" };
const NOTHING = { labels: "No labels yet", audit: "No audit answers yet", skipped: "Nothing was skipped" };

const answeredHere = new Set(); // the length of the history after each answer of this tab
onSaved(({ path }, _, seen) => path !== "undo" && answeredHere.add(seen));

export function review(parameters) {
  const card = el("section", { class: "card", tabindex: -1 }, waiting("Fetching your labels"));
  const first = Object.hasOwn(SHEETS, parameters.get("sheet")) ? parameters.get("sheet") : "labels";
  const options = Object.entries(SHEETS).map(([value, title]) =>
    el("option", { value, selected: value === first }, title),
  );
  const onchange = () => search(0);
  const sheet = el("select", { "aria-label": "List", onchange }, options);
  const filter = el("select", { "aria-label": "Class", onchange });
  const input = el("input", { type: "search", dir: "auto", placeholder: "Words or an id", "aria-label": "Search" });
  input.value = parameters.get("q") ?? "";
  let shown = {}; // what the list on the screen was asked for
  let place = 0;
  let seen = state.seen;

  function showClasses(chosen) {
    const names = [...new Set([...state.classes.map(({ name }) => name), chosen].filter(Boolean))];
    const option = (name) => el("option", { value: name, selected: name === chosen }, name);
    redraw(filter, names, () => [el("option", { value: "" }, "All classes"), names.map(option)]);
  }

  function search(offset) {
    filter.disabled = sheet.value === "skipped";
    shown = { sheet: sheet.value, label: filter.disabled ? "" : filter.value, q: input.value.trim() };
    ticksOfList.clear();
    load(offset);
  }

  async function fetchPage(offset) {
    place = offset;
    if (card.isConnected) remember("review", { ...shown, offset });
    const { total, documents } = await get("labels", { ...shown, offset, n: PAGE });
    return { total, items: documents };
  }

  function draw(documents, total) {
    if (total > 0) return rows(documents, { words: shown.q.split(/\s+/), sheet: shown.sheet });
    if (shown.label || shown.q) return empty("Nothing found", "Try other words, or another class.");
    return empty(NOTHING[shown.sheet], "They will be listed here.");
  }

  function stays(doc) {
    if (shown.sheet === "skipped") return doc.skipped;
    return doc.labels !== null && (!shown.label || doc.labels.includes(shown.label));
  }

  /** The list follows the file, other tabs and Undo. A row that is corrected here stays where the person is reading. */
  function update() {
    showClasses(filter.value);
    if (unsent().length > 0 || document.querySelector("dialog[open]")) return;
    const changes = Array.from({ length: state.seen - seen }, (_, index) => seen + index + 1);
    if (changes.some((change) => !answeredHere.has(change))) load(place);
    seen = state.seen;
  }

  const load = pages(card, { fetchPage, draw, stays });
  const onsubmit = (event) => {
    event.preventDefault();
    search(0);
  };
  showClasses(parameters.get("label"));
  search(Number(parameters.get("offset")) || 0);
  const lead = note("Newest first. Choose a label to change or remove it.");
  const suspects = el("a", { class: "button", href: "#label?mode=suspect" }, "Check suspect labels");
  const top = el("div", { class: "heading" }, el("div", {}, el("h1", {}, "Review your labels"), lead), suspects);
  const form = el(
    "form",
    { class: "bar search", role: "search", onsubmit },
    input,
    el("button", {}, "Search"),
    sheet,
    filter,
  );
  const node = el("div", { class: "single" }, top, form, card);
  return { node, update, field: () => input };
}
