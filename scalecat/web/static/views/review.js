// The labels given so far, newest first, for correcting.

import { get } from "../api.js";
import { button, el, empty, failure, fill, note, number, waiting } from "../dom.js";
import { unsent } from "../outbox.js";
import { rows } from "../rows.js";
import { state } from "../state.js";

const PAGE = 25;

export function review(parameters) {
  const card = el("section", { class: "card", tabindex: -1 });
  const option = ({ name }) => el("option", { value: name, selected: name === parameters.get("label") }, name);
  const options = [el("option", { value: "" }, "All classes"), state.classes.map(option)];
  const filter = el("select", { "aria-label": "Class", onchange: () => load(0) }, options);
  let latest = 0;
  let behind = unsent().length > 0; // The newest answers are not in the server's list yet.

  function page(offset, { total, documents }) {
    if (total === 0) {
      const title = filter.value ? "No labels in this class" : "No labels yet";
      return empty(
        title,
        "The labels that you give will be listed here.",
        el("a", { class: "button", href: "#label" }, "Label"),
      );
    }
    const turn = (title, to) => {
      const go = () => load(to).then(() => card.focus());
      return total > PAGE && button(title, go, { disabled: to < 0 || to >= total });
    };
    const range = note(`${number(offset + 1)} to ${number(offset + documents.length)} of ${number(total)}`);
    const pages = el("div", { class: "bar pages" }, range, turn("Newer", offset - PAGE), turn("Older", offset + PAGE));
    return [pages, rows(documents)];
  }

  async function load(offset) {
    const turn = ++latest;
    const content = await get("labels", { offset, n: PAGE, ...(filter.value && { label: filter.value }) })
      .then((found) => page(offset, found))
      .catch((error) => failure("The labels could not be fetched", error.message, () => load(offset)));
    if (turn === latest) fill(card, content);
  }

  function update() {
    if (!behind || unsent().length > 0) return;
    behind = false;
    load(0);
  }

  fill(card, waiting("Fetching your labels"));
  load(0);
  const heading = el(
    "div",
    {},
    el("h1", {}, "Review your labels"),
    note("Newest first. Choose a label to change or remove it."),
  );
  const suspects = el("a", { class: "button", href: "#label?mode=suspect" }, "Check suspect labels");
  const top = el("div", { class: "heading" }, heading, el("div", { class: "bar" }, filter, suspects));
  return { node: el("div", { class: "single" }, top, card), update };
}
