// A random sample, answered in order and without suggestions, and the counts that follow from it.

import { get, post } from "../api.js";
import { chooser } from "../chooser.js";
import { button, className, code, el, empty, failure, kbd, meter, note, number, redraw, waiting } from "../dom.js";
import { send, unsent } from "../outbox.js";
import { reading } from "../reading.js";
import { connection, state } from "../state.js";

const PURPOSE =
  "You label a random sample, with no suggestions. That gives each class's count in the whole pile, " +
  "with an interval. The answers are kept apart, and the model does not learn from them.";

function counts(sheet) {
  if (!sheet.counts) return null;
  const most = Math.max(1, ...sheet.counts.map(({ high }) => high));
  const line = ({ label, count, low, high }) => {
    const name = el("td", {}, className(label), meter(high / most, low / most));
    return el("tr", {}, name, el("td", {}, number(count)), el("td", {}, `${number(low)} to ${number(high)}`));
  };
  const head = el(
    "tr",
    {},
    ["Class", "Count", "90% interval"].map((title) => el("th", {}, title)),
  );
  return el("table", { class: "counts" }, el("thead", {}, head), el("tbody", {}, sheet.counts.map(line)));
}

function commandOf(sheet) {
  return el("details", {}, el("summary", {}, "The same from the command line"), el("pre", {}, code(sheet.command)));
}

export function audit() {
  const card = el("section", { class: "card" }, waiting("Opening the audit"));
  const total = el("div");
  const table = el("div", { class: "scroll" });
  const command = el("div");
  const side = el("aside", { class: "card", "aria-label": "Counts", hidden: true }, total, table, command);
  const done = [];
  const answered = new Set(); // A fetch that began before an answer was saved still lists its document.
  let sheet = null;
  let current = null;
  let upcoming = [];
  let keys = {};
  let fetching = false;
  let problem = null;

  async function draw() {
    problem = null;
    redraw(card, "drawing", () => waiting("Drawing the sample"));
    await post("audit").catch((error) => (problem = error.message));
    update();
  }

  function answer(labels) {
    send("audit/label", { id: current.id, labels }, { text: current.text });
    answered.add(current.id);
    done.push(current);
    current = upcoming.shift() ?? null;
    show();
  }

  function undo() {
    if (done.length === 0) return;
    if (current) upcoming.unshift(current);
    current = done.pop();
    answered.delete(current.id);
    send("audit/label", { id: current.id, labels: null });
    show();
  }

  function pause(undoButton) {
    const start = (title) => button(title, draw, { class: "primary" });
    if (problem || sheet.status === "failed") return failure("The audit could not start", problem ?? sheet.error, draw);
    if (sheet.status === "idle") {
      const title = sheet.answered > 0 ? "Go on with the audit" : "Start an audit";
      return empty("Check the counts with an audit", PURPOSE, start(title));
    }
    if (sheet.status === "running") return waiting("Training a model for the audit, and drawing the sample", sheet);
    if (sheet.answered < sheet.drawn) return waiting("Fetching the next documents");
    if (sheet.drawn >= state.documents)
      return empty("Every document is answered", "There is none left to draw.", undoButton);
    return empty("The sample is answered", "More answers make the intervals narrower.", start("Draw more"), undoButton);
  }

  function show() {
    const undoButton = button(["Undo", kbd("U")], undo, { disabled: done.length === 0 });
    if (!current) {
      keys = { u: undo };
      return redraw(card, [sheet.status, sheet.stage, sheet.done, sheet.answered, problem], () => pause(undoButton));
    }
    const text = reading(current.text);
    const rest = () => text.focus({ preventScroll: true });
    const choices = chooser({}, { onAnswer: answer, rest, actions: [undoButton] });
    const about = el(
      "div",
      { class: "about" },
      el("span", { class: "tag" }, "Audit"),
      "Drawn at random. No suggestions.",
    );
    redraw(card, current.id, () => [about, text, choices.node]);
    card.dataset.id = current.id;
    keys = { ...choices.keys, u: undo };
    rest();
  }

  async function update() {
    if (fetching) return;
    fetching = true;
    const sent = new Set(
      unsent()
        .filter(({ path }) => path === "audit/label")
        .map(({ body }) => body.id),
    );
    try {
      sheet = await get("audit");
    } catch (error) {
      if (current || (sheet && connection.error)) return;
      return redraw(card, error.message, () => failure("The audit could not be fetched", error.message));
    } finally {
      fetching = false;
    }
    // After an undo the server may not yet list a document that is waiting here, and none may be passed over.
    const undoing = upcoming.filter(({ id }) => sent.has(id) && !answered.has(id));
    const listed = sheet.documents.filter(({ id }) => !answered.has(id) && !sent.has(id));
    upcoming = [...undoing, ...listed].filter(({ id }) => id !== current?.id);
    if (!current) {
      current = upcoming.shift() ?? null;
      show();
    }
    side.hidden = !sheet.drawn;
    redraw(total, [sheet.answered, sheet.drawn, sheet.note, sheet.error], () => [
      el(
        "div",
        { class: "total" },
        el("b", {}, number(sheet.answered)),
        el("span", {}, `answered of ${number(sheet.drawn)} drawn`),
      ),
      el("progress", { max: sheet.drawn || 1, value: sheet.answered, "aria-label": "Answered" }),
      sheet.note && note(sheet.note),
      sheet.status === "ready" && sheet.error && el("p", { class: "problem" }, sheet.error),
    ]);
    redraw(table, sheet.counts, () => counts(sheet));
    redraw(command, [sheet.command, Boolean(sheet.counts)], () => sheet.counts && commandOf(sheet));
  }

  return { node: el("div", { class: "columns audit" }, card, side), update, keys: () => keys };
}
