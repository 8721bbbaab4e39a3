// One document at a time, from one of three queues.

import { get } from "../api.js";
import { chooser } from "../chooser.js";
import { button, className, el, empty, failure, fill, kbd, redraw, waiting } from "../dom.js";
import { remember } from "../pages.js";
import { classNames } from "../picker.js";
import { Queue } from "../queue.js";
import { marked, reading } from "../reading.js";
import { state, tab } from "../state.js";
import { progress } from "./progress.js";

const MODES = { useful: "Most useful", class: "More of one class", suspect: "Suspect labels" };
const NOTHING = {
  useful: ["Nothing is left to label", "Every document in the sample is labelled or skipped."],
  class: ["No more of this class", "The model knows of no other document that may belong to it."],
  suspect: ["No suspect labels", "A label shows here when the model, taught by your other labels, disagrees with it."],
};

const FIRST_FIT_MS = 2000;
const AHEAD = 30;

let showWords = false;

export function label(parameters) {
  const card = el("section", { class: "card" });
  const modes = el("div", { class: "bar modes" });
  const side = progress((name) => start("class", name));
  const opened = performance.now();
  let queue, query, keys, choices, version;

  /** A document keeps the suggestion that it was shown with, so the first is worth a short wait. */
  function awaitsFirstModel() {
    return state.model_version === 0 && state.classes.length > 1 && performance.now() - opened < FIRST_FIT_MS;
  }

  function start(mode, name = query?.label) {
    const names = state.classes.map((one) => one.name);
    if (!Object.hasOwn(MODES, mode) || (mode === "class" && names.length === 0)) mode = "useful";
    const asked = mode === "class" ? { mode, label: names.includes(name) ? name : names[0] } : { mode };
    remember("label", asked);
    const fetchNext = async (inVain) => {
      const showing = started.current?.id ?? "";
      return (await get("queue", { ...asked, tab, showing, n: AHEAD + inVain })).documents;
    };
    const started = new Queue("labels", fetchNext, () => queue === started && show());
    [queue, query] = [started, asked];
    if (!awaitsFirstModel()) queue.refresh();
    showModes();
    show();
  }

  function showModes() {
    const names = state.classes.map((one) => one.name);
    const { mode, label: chosen } = query;
    redraw(modes, [query, names], () => {
      const tabs = Object.entries(MODES).map(([key, title]) => {
        const disabled = key === "class" && names.length === 0;
        return button(title, () => start(key), { "aria-pressed": String(key === mode), disabled });
      });
      const options = names.map((name) => el("option", { value: name, selected: name === chosen }, name));
      const onchange = ({ target }) => start("class", target.value);
      const select = el("select", { "aria-label": "Class", "data-focus": "class", onchange }, options);
      return [el("div", { class: "segments", role: "group", "aria-label": "Queue" }, tabs), mode === "class" && select];
    });
  }

  function nextMode() {
    const order = Object.keys(MODES).filter((mode) => mode !== "class" || state.classes.length > 0);
    start(order[(order.indexOf(query.mode) + 1) % order.length], queue.current?.suggested[0]);
  }

  function nothing() {
    if (queue.error)
      return failure("The next documents could not be fetched", queue.error.message, () => queue.refresh());
    if (queue.fetching || !queue.loaded) return waiting("Choosing documents");
    return empty(...NOTHING[query.mode]);
  }

  function show() {
    const doc = queue.current;
    [keys, choices] = [{ F8: nextMode }, null];
    if (!doc) return fill(card, nothing());

    const text = reading(doc.text);
    const words = el("span", { class: "words" });
    const toggleWords = () => {
      showWords = !showWords;
      wordsButton.ariaPressed = String(showWords);
      explain(doc, text, words);
      choices.focus();
    };
    const attributes = { class: "quiet", "aria-pressed": String(showWords) };
    const wordsButton = button(["Deciding words", kbd("F2")], toggleWords, attributes);
    const answer = (labels, seen) => queue.answer(labels, seen);
    const [seen, skip] = [state.seen, () => queue.skip()];
    const keep = doc.labels && (() => answer(doc.labels, seen));
    const actions = [keep && button(["Keep my label", kbd("←")], keep), button(["Skip", kbd("→")], skip)];
    choices = chooser(doc, { onAnswer: answer, text, actions });
    const given = doc.labels && el("p", { class: "given-label" }, "You chose ", ...listed(doc.labels));
    const top = el(
      "div",
      { class: "about" },
      el("bdi", { class: "clipped" }, `Document ${doc.id}`),
      words,
      wordsButton,
    );
    fill(card, top, text, given, choices.node);
    card.dataset.id = doc.id;
    keys = { ...keys, ...choices.keys, ArrowRight: skip, ArrowLeft: keep, F2: toggleWords };
    scrollTo(0, 0);
    if (!document.activeElement.matches("dialog *")) choices.focus();
    if (showWords) explain(doc, text, words);
  }

  /** A class on the screen was renamed or deleted. Once the model knows, the document is shown with the new names. */
  function followClasses() {
    const names = classNames();
    if (query.mode === "class" && !names.includes(query.label)) return start("class");
    if (!choices || state.fitting || choices.input.value) return;
    if (choices.names.some((name) => !names.includes(name))) queue.reload();
  }

  function update() {
    followClasses();
    showModes();
    side.update();
    const isDue = !queue.loaded && !queue.fetching && !awaitsFirstModel();
    if (version !== state.model_version || queue.error || isDue) queue.refresh();
    version = state.model_version;
  }

  version = state.model_version;
  start(parameters.get("mode"), parameters.get("label"));
  const node = el("div", { class: "columns" }, el("div", {}, modes, card), side.node);
  return { node, update, undone: (change) => queue.bringBack(change), keys: () => keys, field: () => choices?.input };
}

function listed(labels) {
  if (labels.length === 0) return [el("b", {}, "no label")];
  return labels.flatMap((name, index) => [index > 0 && ", ", el("b", {}, className(name))]);
}

/** Mark the words that speak for the suggestion, or take the marks off. */
async function explain(doc, text, line) {
  const name = doc.suggested[0] ?? doc.guesses[0]?.label;
  let words = [];
  let message = name ? "No word stands out" : "No suggestion yet";
  if (showWords && name) {
    try {
      ({ words } = await get("words", { id: doc.id, label: name }));
    } catch {
      message = "Not available";
    }
  }
  if (!showWords) words = [];
  if (doc.text.trim()) fill(text, marked(doc.text.trim(), words));
  fill(line, showWords && (words.length > 0 ? words.map((word) => el("bdi", {}, word)) : message));
}
