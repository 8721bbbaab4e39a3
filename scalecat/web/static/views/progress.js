// Beside the document: labels and estimated size per class, and whether more labels still help.

import { button, className, el, meter, note, number, plural, redraw } from "../dom.js";
import { state } from "../state.js";

const VERDICTS = { yes: "More labels still help", little: "More labels change little" };

export function helping() {
  const { verdict, text } = state.helping;
  return el("div", { class: `helping ${verdict ?? ""}` }, verdict && el("b", {}, VERDICTS[verdict]), note(text));
}

/** The estimated size of each class as a share of the largest, for drawing. */
export function relativeSize({ estimate }) {
  return estimate / Math.max(1, ...state.classes.map((one) => one.estimate ?? 0));
}

export function progress(onChoose) {
  const total = el("div", { class: "total" });
  const encoding = el("div");
  const verdict = el("div");
  const list = el("div", { class: "scroll" });

  function line(one) {
    const attributes = { class: "link", title: "Label more of this class", "data-focus": one.name };
    const name = button(className(one.name), () => onChoose(one.name), attributes);
    const size = one.estimate === null ? "–" : number(one.estimate);
    const bar = one.estimate !== null && meter(relativeSize(one));
    return el("tr", {}, el("td", {}, name, bar), el("td", {}, number(one.labels)), el("td", {}, size));
  }

  function table() {
    if (state.classes.length === 0) {
      return note("No classes yet. Type a name for one, or ", el("a", { href: "#explore" }, "explore the themes"), ".");
    }
    const head = el(
      "tr",
      {},
      ["Class", "Labels", "Est. size"].map((title) => el("th", {}, title)),
    );
    return el("table", {}, el("thead", {}, head), el("tbody", {}, state.classes.map(line)));
  }

  function update() {
    redraw(total, [state.labelled, state.documents, state.fitting], () => [
      el("b", {}, number(state.labelled)),
      el("span", {}, `labelled of ${plural(state.documents, "document")}`),
      el("span", { class: state.fitting ? "fitting on" : "fitting" }, "Learning"),
    ]);
    const left = state.encoding && state.encoding_left;
    redraw(encoding, left, () => left && note(`The encoder is reading the documents: ${left} left. You can label now.`));
    redraw(verdict, state.helping, helping);
    redraw(list, state.classes, table);
  }

  return { node: el("aside", { class: "card", "aria-label": "Progress" }, total, encoding, verdict, list), update };
}
