// Every class with its labels and estimated size. Classes are added, renamed and merged here.

import { post } from "../api.js";
import { button, className, dialog, el, empty, fill, meter, note, number, percent, plural, redraw } from "../dom.js";
import { unsent } from "../outbox.js";
import { poll, state } from "../state.js";
import { forgetAnswers } from "./label.js";
import { helping, relativeSize } from "./progress.js";

const STEPS = 12; // of the history that are drawn

/** A form with one field. `submit` gets the trimmed value, and its error is shown under the field. */
function nameForm(input, submit, ...rest) {
  const problem = el("p", { class: "problem", role: "alert" });
  const onsubmit = async (event) => {
    event.preventDefault();
    if (!input.value.trim()) return;
    fill(problem);
    await submit(input.value.trim()).catch((error) => fill(problem, error.message));
  };
  return el("form", { onsubmit }, el("div", { class: "bar search" }, input, rest), problem);
}

function rename(one) {
  const others = state.classes.filter((other) => other !== one && other.name !== one.name).map(({ name }) => name);
  const effect = note();
  const confirm = el("button", { class: "primary" });
  const oninput = () => {
    const merging = others.includes(input.value.trim());
    confirm.textContent = merging ? "Merge" : "Rename";
    if (merging) fill(effect, `Its ${plural(one.labels, "label")} will join that class. This cannot be undone.`);
    else fill(effect, "To merge it into another class, give it that class's name.");
  };
  const input = el("input", { value: one.name, dir: "auto", list: "names", "aria-label": "New name", oninput });
  const submit = async (to) => {
    if (unsent().length > 0) throw new Error("Some answers are not saved yet. Try again when they are.");
    if (to !== one.name) await post("classes", { rename: one.name, to });
    forgetAnswers();
    box.close();
    poll();
  };
  const form = nameForm(
    input,
    submit,
    confirm,
    button("Cancel", () => box.close(), { class: "quiet" }),
  );
  const names = el(
    "datalist",
    { id: "names" },
    others.map((value) => el("option", { value })),
  );
  const box = dialog("Rename or merge", el("p", {}, className(one.name)), form, effect, names);
  oninput();
  input.select();
}

function line(one) {
  const query = new URLSearchParams({ label: one.name });
  const link = (title, href) => el("a", { href, "data-focus": `${title} ${one.name}` }, title);
  const change = button("Rename or merge", () => rename(one), { class: "link", "data-focus": `rename ${one.name}` });
  const actions = [link("Label more", `#label?mode=class&${query}`), link("Review", `#review?${query}`), change];
  return el(
    "tr",
    {},
    el("td", {}, className(one.name), one.estimate !== null && meter(relativeSize(one))),
    el("td", {}, number(one.labels)),
    el("td", {}, one.estimate === null ? "–" : number(one.estimate)),
    el("td", { class: "actions" }, actions),
  );
}

function table() {
  if (state.classes.length === 0) return empty("No classes yet", "Add one above, or name a theme in Explore.");
  const head = el(
    "tr",
    {},
    ["Class", "Labels", "Est. size", ""].map((title) => el("th", {}, title)),
  );
  return el("table", { class: "classes" }, el("thead", {}, head), el("tbody", {}, state.classes.map(line)));
}

function changes() {
  const steps = state.helping.history.slice(-STEPS);
  if (steps.length === 0) return null;
  const most = Math.max(0.01, ...steps.map(({ changed }) => changed));
  const head = el("tr", {}, el("th", {}, "Labels"), el("th", { colspan: 2 }, "Predictions that changed"));
  const step = ({ labels, changed }) =>
    el(
      "tr",
      {},
      [number(labels), meter(changed / most), percent(changed)].map((cell) => el("td", {}, cell)),
    );
  return el("table", { class: "changes" }, el("thead", {}, head), el("tbody", {}, steps.map(step)));
}

export function classes() {
  const list = el("section", { class: "card" });
  const side = el("aside", { class: "card" });
  const input = el("input", { dir: "auto", placeholder: "Name of a new class", "aria-label": "Name of a new class" });
  const add = async (name) => {
    await post("classes", { add: name });
    if (input.value.trim() === name) input.value = "";
    poll();
  };

  function update() {
    redraw(list, state.classes, table);
    redraw(side, state.helping, () => [el("h2", {}, "Do more labels help?"), helping(), changes()]);
  }

  const lead = note(
    "The sizes are the live model's estimates for the whole pile. An audit gives counts with intervals.",
  );
  const heading = el("div", { class: "heading" }, el("div", {}, el("h1", {}, "Classes"), lead));
  const left = el("div", {}, nameForm(input, add, el("button", {}, "Add class")), list);
  const node = el("div", {}, heading, el("div", { class: "columns" }, left, side));
  return { node, update, keys: () => ({ "/": () => input.focus() }) };
}
