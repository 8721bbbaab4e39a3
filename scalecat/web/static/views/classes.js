// Every class with its labels and estimated size. Classes are added, renamed, merged and deleted here.

import { button, className, dialog, el, empty, fill, meter, note, number, percent, plural, redraw } from "../dom.js";
import { sendNow } from "../outbox.js";
import { state } from "../state.js";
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
  const showEffect = (joins) => {
    merge = joins;
    confirm.textContent = merge ? "Merge" : "Rename";
    if (merge) fill(effect, `Its ${plural(one.labels, "label")} will join that class. Undo parts them again.`);
    else fill(effect, "To merge it into another class, give it that class's name.");
  };
  const oninput = () => showEffect(others.some((name) => name.toLowerCase() === input.value.trim().toLowerCase()));
  let merge = false;
  const input = el("input", { value: one.name, dir: "auto", list: "names", "aria-label": "New name", oninput });
  const submit = async (to) => {
    const what = merge ? `Merged ${one.name} into ${to}` : `Renamed ${one.name} to ${to}`;
    try {
      if (to !== one.name) await sendNow("classes", { rename: one.name, to, merge }, what);
    } catch (error) {
      if (error.status === 412) showEffect(true); // The server knows more spellings of a name than this page.
      throw error;
    }
    box.close();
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

function remove({ name }) {
  sendNow("classes", { delete: name }, `Deleted the class ${name}`).catch((error) => {
    const close = el("form", { method: "dialog", class: "bar end" }, el("button", {}, "Close"));
    dialog("The class was not deleted", el("p", {}, error.message), close);
  });
}

function line(one) {
  const query = new URLSearchParams({ label: one.name });
  const link = (title, href) => el("a", { href, "data-focus": `${title} ${one.name}` }, title);
  const change = button("Rename or merge", () => rename(one), { class: "link", "data-focus": `rename ${one.name}` });
  const deletion = button("Delete", () => remove(one), { class: "link", "data-focus": `delete ${one.name}` });
  const second = one.labels === 0 ? deletion : link("Review", `#review?${query}`);
  const actions = [link("Label more", `#label?mode=class&${query}`), second, change];
  return el(
    "tr",
    {},
    el("td", {}, className(one.name), one.estimate !== null && meter(relativeSize(one))),
    el("td", {}, number(one.labels)),
    el("td", {}, one.estimate === null ? "–" : number(one.estimate)),
    el("td", { class: "actions" }, actions),
  );
}

/** A parent that is no class itself. Renaming it takes its classes along. */
function parentLine(parent) {
  const attributes = { class: "link", "data-focus": `rename ${parent.name}` };
  const change = button("Rename or merge", () => rename(parent), attributes);
  const cells = [className(parent.name), number(parent.labels), "–"].map((cell) => el("td", {}, cell));
  return el("tr", {}, cells, el("td", { class: "actions" }, change));
}

/** A parent stands before the first of its classes. */
function lines() {
  const firstWithin = (parent) => state.classes.find(({ name }) => name.startsWith(`${parent.name} > `));
  const parentsBefore = (one) => state.parents.filter((parent) => firstWithin(parent) === one);
  return state.classes.flatMap((one) => [...parentsBefore(one).map(parentLine), line(one)]);
}

function table() {
  if (state.classes.length === 0) return empty("No classes yet", "Add one above, or name a theme in Explore.");
  const head = el(
    "tr",
    {},
    ["Class", "Labels", "Est. size", ""].map((title) => el("th", {}, title)),
  );
  return el("table", { class: "classes" }, el("thead", {}, head), el("tbody", {}, lines()));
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
    await sendNow("classes", { add: name }, `Added the class ${name}`);
    if (input.value.trim() === name) input.value = "";
  };

  function update() {
    redraw(list, state.classes, table);
    redraw(side, state.helping, () => [el("h2", {}, "Do more labels help?"), helping(), changes()]);
  }

  const lead = note(
    "The sizes are the live model's estimates for the whole corpus. An audit gives counts with intervals.",
  );
  const heading = el("div", { class: "heading" }, el("div", {}, el("h1", {}, "Classes"), lead));
  const left = el("div", {}, nameForm(input, add, el("button", {}, "Add class")), list);
  const node = el("div", {}, heading, el("div", { class: "columns" }, left, side));
  return { node, update, field: () => input };
}
