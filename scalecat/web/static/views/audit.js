// A random sample, answered in order and without suggestions, and the figures that follow from it.

import { get, post } from "../api.js";
import { chooser } from "../chooser.js";
import { button, code, el, empty, failure, fill, note, number, plural, redraw, waiting, warnings } from "../dom.js";
import { unsent } from "../outbox.js";
import { Queue } from "../queue.js";
import { reading } from "../reading.js";
import { state } from "../state.js";
import { figures } from "./figures.js";

const PURPOSE =
  "You label a random sample, with no suggestions. That gives the model's accuracy and each class's share of the " +
  "whole corpus, with intervals. The answers are kept apart, and the model does not learn from them.";

function commandOf(sheet) {
  return el("details", {}, el("summary", {}, "The same from the command line"), el("pre", {}, code(sheet.command)));
}

export function audit() {
  const [card, top] = [el("section", { class: "card" }), el("div")];
  const side = el("aside", { class: "card", "aria-label": "Progress", hidden: true });
  const below = el("div", { class: "below" });
  const queue = new Queue("audit", fetchSheet, show);
  let sheet = null;
  let choices = null;
  let compared = {};
  let problem = null;
  let measured = null; // the version of the labels for which the model was last asked for

  async function start(more) {
    [problem, measured] = [null, state.labels_version];
    sheet = { ...sheet, status: "running" };
    if (!queue.current) show();
    await post("audit", { more }).catch((error) => (problem = error.message));
    queue.refresh();
  }

  async function fetchSheet() {
    sheet = await get("audit", compared);
    const isBehind = sheet.drawn > 0 && ["idle", "stale", "failed"].includes(sheet.status);
    if (isBehind && measured !== state.labels_version && unsent().length === 0) start(false);
    showFigures();
    return sheet.documents;
  }

  const again = () => start(sheet.answered === 0);

  function pause() {
    const more = (title) => button(title, () => start(true), { class: "primary" });
    if (!sheet)
      return queue.error ? failure("The audit could not be fetched", queue.error.message) : waiting("Opening");
    if (sheet.answered < sheet.drawn) return waiting("Fetching the next documents");
    if (problem || sheet.status === "failed")
      return failure("The audit could not go on", problem ?? sheet.error, again);
    if (sheet.status === "running") return waiting("Training the model, and preparing the audit", sheet);
    if (sheet.drawn === 0) return empty("Check the figures with an audit", PURPOSE, more("Start an audit"));
    if (sheet.drawn >= state.documents) return empty("Every document is answered", "There is none left to draw.");
    return empty("The sample is answered", "More answers make the intervals narrower.", more("Draw more"));
  }

  function show() {
    const doc = queue.current;
    if (!doc) {
      choices = null;
      const { status, stage, done, answered, drawn } = sheet ?? {};
      redraw(top, [status, stage, done, answered, drawn, problem, queue.error?.message], pause);
      return top.isConnected || fill(card, top);
    }
    const text = reading(doc.text);
    choices = chooser(doc, { onAnswer: (labels, seen) => queue.answer(labels, seen), text });
    const about = el(
      "div",
      { class: "about" },
      el("span", { class: "tag" }, "Audit"),
      "Drawn at random. No suggestions.",
    );
    fill(card, about, text, choices.node);
    card.dataset.id = doc.id;
    scrollTo(0, 0);
    choices.focus();
  }

  function progress() {
    const { answered, drawn, status } = sheet;
    const error = problem ?? sheet.error;
    const uncovered = sheet.new > 0 && [
      note(`${plural(sheet.new, "document is", "documents are")} newer than the audit.`),
      button("Audit the new documents", () => start(true)),
    ];
    return [
      el(
        "div",
        { class: "total" },
        el("b", {}, number(answered)),
        el("span", {}, `answered of ${number(drawn)} drawn`),
      ),
      el("progress", { max: drawn || 1, value: answered, "aria-label": "Answered" }),
      status === "running" && note("The model is learning your present labels. The figures follow, and you can go on."),
      sheet.note && note(sheet.note),
      sheet.accuracy && el("p", { class: "accuracy" }, sheet.accuracy),
      uncovered,
      error && el("p", { class: "problem" }, error),
      (problem || status === "failed") && queue.current && button("Try again", again),
      warnings(sheet.warnings),
      answered > 0 && el("a", { href: "#review?sheet=audit" }, "Review the answers"),
    ];
  }

  function compare(groups) {
    compared = groups;
    queue.refresh();
  }

  function showFigures() {
    const { documents, counts, groups, changes, command, ...rest } = sheet;
    side.hidden = !sheet.drawn;
    redraw(side, [rest, problem, Boolean(queue.current)], progress);
    redraw(below, [counts, groups, changes, command], () => counts && [figures(sheet, compare), commandOf(sheet)]);
  }

  show();
  return {
    node: el("div", {}, el("div", { class: "columns audit" }, card, side), below),
    update: () => queue.fetching || queue.refresh(),
    undone: (change) => queue.bringBack(change),
    keys: () => choices?.keys,
    field: () => choices?.input,
  };
}
