// The ways to answer for one document: numbered classes, a typed class, and "none of these".

import { button, className, el, fill, kbd, meter, percent } from "./dom.js";
import { classNames, picker } from "./picker.js";
import { state } from "./state.js";

const NUMBERED = 9;

/** Up to nine classes keep their numbers from one document to the next. Of more, the likeliest are numbered. */
function numbered(names, first) {
  const own = names.filter((name) => name !== state.other);
  if (own.length <= NUMBERED) return own;
  return [...new Set(first)].filter((name) => own.includes(name)).slice(0, NUMBERED);
}

/**
 * `onAnswer` gets the list of labels. `rest` moves the focus to where single keys work again.
 * The choices are fixed here, so that a refit cannot change what a key means.
 */
export function chooser(doc, { onAnswer, rest, onLeave = rest, actions = [] }) {
  const names = classNames();
  const multi = state.multi_label;
  const exists = (name) => names.includes(name) || name === state.other; // It may have been renamed since.
  const suggested = (doc.suggested ?? []).filter(exists);
  const chances = new Map((doc.guesses ?? []).map(({ label, probability }) => [label, probability]));
  const ticked = new Set(multi ? (doc.labels ?? suggested) : []);
  const shown = numbered(names, [...ticked, ...suggested, ...chances.keys()]);
  const list = el("div", { class: "choices", role: "group", "aria-label": "Classes" });

  function choose(name) {
    if (!multi) return onAnswer([name]);
    if (!shown.includes(name)) shown.push(name);
    if (!ticked.delete(name)) ticked.add(name);
    draw();
    rest();
  }

  function choice(name, index) {
    const chance = chances.get(name);
    const content = [
      index < NUMBERED ? kbd(String(index + 1)) : el("span"),
      el("span", {}, className(name), doc.labels?.includes(name) && el("span", { class: "tag" }, "Your label")),
      chance !== undefined && [meter(chance), el("span", { class: "chance" }, percent(chance))],
    ];
    const marked = !multi && suggested.includes(name);
    const pressed = multi ? String(ticked.has(name)) : null;
    return button(content, () => choose(name), {
      class: marked ? "choice suggested" : "choice",
      "aria-pressed": pressed,
    });
  }

  function draw() {
    for (const name of ticked) if (!shown.includes(name)) shown.push(name);
    fill(list, shown.map(choice));
    if (multi) accept.disabled = ticked.size === 0;
  }

  const confirm = () => {
    const labels = multi ? [...ticked] : suggested.slice(0, 1);
    if (labels.length > 0) onAnswer(labels);
  };
  const none = () => onAnswer(multi ? [] : [state.other]);
  const suggestion = suggested[0] === state.other ? "Accept: none of these" : "Accept";
  const accept = button([multi ? "Save" : suggestion, kbd("Enter")], confirm, { class: "primary" });
  const onPick = (name) => {
    ticked.delete(name); // Typing a name never unticks it.
    choose(name);
  };
  const field = picker({ onPick, onLeave, onEmpty: multi ? confirm : null });
  const buttons = [(multi || suggested.length > 0) && accept, button(["None of these", kbd("0")], none), actions];
  draw();

  const keys = { Enter: confirm, 0: none, "/": () => field.input.focus() };
  for (let index = 0; index < NUMBERED; index++) keys[index + 1] = () => index < shown.length && choose(shown[index]);
  const node = el("div", { class: "chooser" }, field.node, list, el("div", { class: "bar" }, buttons));
  return { node, keys, input: field.input };
}
