// The corpus's themes, and search. This is where the first classes get their names.

import { get } from "../api.js";
import { button, el, empty, failure, fill, note, number, plural, redraw, waiting } from "../dom.js";
import { PAGE, pages, remember } from "../pages.js";
import { rows } from "../rows.js";
import { state } from "../state.js";

const card = (...content) => el("section", { class: "card" }, content);

async function themes() {
  const { themes: found } = await get("themes");
  if (found.length === 0)
    return card(empty("No themes", "The corpus is too small or too uniform to split. Search it instead."));
  const theme = ({ size, name, documents }) => {
    const title = el("h2", { dir: "auto" }, name);
    return card(title, note(`About ${plural(size, "document")}`), rows(documents, { ticked: true }));
  };
  return el("div", { class: "themes" }, found.map(theme));
}

function matches(q, by, first) {
  const node = el("section", { class: "card", tabindex: -1 }, waiting("Searching"));
  const fetchPage = async (offset) => {
    if (node.isConnected) remember("explore", { q, by, offset });
    const { total, documents } = await get("search", { q, by, offset, n: PAGE });
    return { total, items: documents };
  };
  const draw = (documents, total) => {
    if (total > 0) return rows(documents, { words: by === "words" ? q.split(/\s+/) : [] });
    const remedy = by === "words" && state.meaning ? "Try other words, or search by meaning." : "Try other words.";
    return empty("Nothing found", remedy);
  };
  pages(node, { fetchPage, draw, titles: ["Previous", "Next"] })(first);
  return node;
}

export function explore(parameters) {
  const results = el("div");
  const next = el("div");
  const input = el("input", { type: "search", dir: "auto", placeholder: "Search the corpus", "aria-label": "Search" });
  const meaning = el("option", { value: "meaning" }, "By meaning");
  const lack = el("div", { class: "meaning-note" });
  const by = el(
    "select",
    { "aria-label": "Search by", onchange: () => input.value.trim() && load() },
    el("option", { value: "words" }, "By words"),
    meaning,
  );
  const back = button(
    "Back to the themes",
    () => {
      input.value = "";
      input.focus();
      load();
    },
    { class: "quiet" },
  );
  let latest = 0;

  async function load(offset = 0) {
    const turn = ++latest;
    const query = input.value.trim();
    back.hidden = !query;
    if (query) return fill(results, matches(query, by.value, offset));
    remember("explore", {});
    fill(results, card(waiting("Finding the themes")));
    const content = await themes().catch((error) => card(failure("That did not work", error.message, () => load())));
    if (turn === latest) fill(results, content);
  }

  function update() {
    meaning.disabled = !state.meaning;
    redraw(lack, state.meaning_note, () => state.meaning_note && note(`Search by meaning: ${state.meaning_note}`));
    const count = state.classes.length;
    const title = `Label with ${plural(count, "class", "classes")}`;
    redraw(next, count, () => count > 0 && el("a", { class: "button primary", href: "#label" }, title));
  }

  const onsubmit = (event) => {
    event.preventDefault();
    load();
  };
  const sample = state.sample < state.documents ? ` Themes and search use a sample of ${number(state.sample)}.` : "";
  const lead = note(`Find documents that belong together, untick those that do not, and give them a class.${sample}`);
  const heading = el("div", {}, el("h1", {}, `Explore ${plural(state.documents, "document")}`), lead);
  const form = el(
    "form",
    { class: "bar search", role: "search", onsubmit },
    input,
    by,
    el("button", {}, "Search"),
    back,
  );
  input.value = parameters.get("q") ?? "";
  if (parameters.get("by") === "meaning" && state.meaning) by.value = "meaning";
  load(Number(parameters.get("offset")) || 0);
  const node = el("div", {}, el("div", { class: "heading" }, heading, next), form, lack, results);
  return { node, update, field: () => input };
}
