// The ways to answer for one document: numbered classes, a typed class, and "none of these".
// Typing saves nothing. Digits go into the field as letters do, and Enter acts on the whole of what stands there.

import { button, className, el, fill, kbd, meter, percent } from "./dom.js";
import { classNames, picker } from "./picker.js";
import { state } from "./state.js";

const DIGITS = [..."123456789"];
const LINE = 40; // pixels that an arrow key scrolls

/** Up to nine classes keep their numbers from one document to the next. Of more, the likeliest are numbered. */
function numbered(names, likeliest) {
  const classes = names.filter((name) => name !== state.other);
  if (classes.length <= DIGITS.length) return classes;
  return [...new Set([...likeliest, ...classes])].filter((name) => classes.includes(name)).slice(0, DIGITS.length);
}

/** The digit of each class that is shown. A class that is named by a digit has that one, and no other class does. */
function digitsOf(shown, names) {
  const free = DIGITS.filter((digit) => !names.includes(digit));
  return shown.map((name) => (/^\d$/.test(name) ? name : free.shift()));
}

/** Japanese, Arabic and Persian layouts type digits of their own. */
const westernDigits = (text) => text.replace(/[０-９٠-٩۰-۹]/g, (digit) => digit.charCodeAt(0) % 16);

/**
 * `onAnswer` gets the list of labels and `seen`. `text` is the element that the arrows scroll.
 * The choices are fixed here, so that a refit cannot change what a digit means.
 */
export function chooser(doc, { onAnswer, text, actions = [] }) {
  const [names, seen] = [classNames(), state.seen];
  const multi = state.multi_label;
  const exists = (name) => names.includes(name) || name === state.other; // It may have been renamed since.
  const suggested = (doc.suggested ?? []).filter(exists);
  const chances = new Map((doc.guesses ?? []).map(({ label, probability }) => [label, probability]));
  let ticked = multi ? (doc.labels ?? suggested) : suggested.slice(0, 1);
  const shown = numbered(names, [...ticked, ...suggested, ...chances.keys()]);
  const none = multi ? [] : [state.other];
  const noneKey = names.includes("0") ? null : "0";
  const answer = (labels) => onAnswer(labels, seen);

  function toggled(labels, name) {
    if (!multi) return [name];
    return labels.includes(name) ? labels.filter((other) => other !== name) : [...labels, name];
  }

  /** The labels that typed digits stand for. It is null for any other text, which is then a name or part of one. */
  function byNumber(typed) {
    const keys = westernDigits(typed.trim());
    if (keys === noneKey) return none;
    if (keys.length > 1 && (!multi || names.includes(keys) || new Set(keys).size < keys.length)) return null;
    const digits = digitsOf(shown, names);
    const classes = [...keys].map((key) => shown[digits.indexOf(key)]);
    return keys && !classes.includes(undefined) ? classes.reduce(toggled, ticked) : null;
  }

  /** What Enter would save or tick, or null if it would do nothing. */
  function selection() {
    if (field.chosen()) return [field.chosen()];
    if (field.input.value.trim()) return byNumber(field.input.value);
    return ticked.length > 0 ? ticked : null;
  }

  const marked = () => (multi ? (byNumber(field.input.value) ?? ticked) : (selection() ?? []));

  function choose(name) {
    if (!multi) return answer([name]);
    ticked = toggled(marked(), name);
    field.clear();
  }

  function onPick(name) {
    ticked = ticked.filter((other) => other !== name); // Typing a name never unticks it.
    choose(name);
  }

  function confirm() {
    if (field.chosen()) onPick(field.chosen());
    else if (selection()) answer(selection());
  }

  function choice(name, digit) {
    const [chance, isMarked] = [chances.get(name), marked().includes(name)];
    const content = [
      digit ? kbd(digit) : el("span"),
      el("span", {}, className(name), doc.labels?.includes(name) && el("span", { class: "tag" }, "Your label")),
      chance !== undefined && [meter(chance), el("span", { class: "chance" }, percent(chance))],
    ];
    const attributes = multi ? { "aria-pressed": String(isMarked) } : isMarked && { class: "choice suggested" };
    return button(content, () => choose(name), { class: "choice", ...attributes });
  }

  function draw() {
    if (multi) shown.push(...ticked.filter((name) => !shown.includes(name)));
    const [digits, labels] = [digitsOf(shown, names), selection()];
    const choices = shown.map((name, index) => choice(name, digits[index]));
    fill(list, choices);
    const isNone = JSON.stringify(labels) === JSON.stringify(none);
    const what = labels && el("bdi", { class: "accepted" }, isNone ? "none of these" : labels.join(", "));
    fill(accept, multi && field.chosen() ? "Tick" : "Save", what, kbd("Enter"));
    accept.disabled = !labels;
  }

  const list = el("div", { class: "choices", role: "group", "aria-label": "Classes" });
  const field = picker(names, { onPick, onChange: draw, isNumber: (typed) => byNumber(typed) !== null });
  const accept = button("", confirm, { class: "primary" });
  const noneChance = !multi && chances.has(state.other) && percent(chances.get(state.other));
  const noneTitle = ["None of these", noneChance && el("span", { class: "chance" }, noneChance)];
  const noneButton = button([noneTitle, noneKey && kbd(noneKey)], () => answer(none));
  draw();

  const keys = {
    Enter: confirm,
    Escape: field.clear,
    ArrowUp: () => field.step(-1) || text?.scrollBy(0, -LINE),
    ArrowDown: () => field.step(1) || text?.scrollBy(0, LINE),
    PageUp: () => text?.scrollBy(0, LINE - text.clientHeight),
    PageDown: () => text?.scrollBy(0, text.clientHeight - LINE),
  };
  // An input method composes only in a field that has the focus already. On a touch screen it would raise the keyboard.
  const focus = () => matchMedia("(pointer: coarse)").matches || field.input.focus({ preventScroll: true });
  const onmousedown = (event) => event.target.closest("button, li") && event.preventDefault(); // The focus stays.
  const bar = el("div", { class: "bar" }, accept, noneButton, actions);
  const node = el("div", { class: "chooser", onmousedown }, field.node, list, bar);
  if (text) field.input.ariaDescribedByElements = [text];
  return { node, keys, names, focus, input: field.input };
}
