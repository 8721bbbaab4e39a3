// The ways to answer for one document: numbered classes, a typed class, and "none of these".

import { button, className, el, fill, kbd, meter, percent } from "./dom.js";
import { classNames, picker } from "./picker.js";
import { state } from "./state.js";

const NUMBERED = 9;

/** Up to nine classes keep their numbers from one document to the next. Of more, the likeliest are numbered. */
function numbered(names, likeliest) {
  const own = names.filter((name) => name !== state.other);
  if (own.length <= NUMBERED) return own;
  return [...new Set([...likeliest, ...own])].filter((name) => own.includes(name)).slice(0, NUMBERED);
}

/**
 * `onAnswer` gets the list of labels and `seen`, and may return a function that takes the answer back. `rest` moves the
 * focus to where single keys work again. The choices are fixed here, so that a refit cannot change what a key means.
 */
export function chooser(doc, { onAnswer, rest, onLeave = rest, actions = [] }) {
  const [names, seen] = [classNames(), state.seen];
  const multi = state.multi_label;
  const exists = (name) => names.includes(name) || name === state.other; // It may have been renamed since.
  const suggested = (doc.suggested ?? []).filter(exists);
  const chances = new Map((doc.guesses ?? []).map(({ label, probability }) => [label, probability]));
  const ticked = new Set(multi ? (doc.labels ?? suggested) : []);
  const shown = numbered(names, [...ticked, ...suggested, ...chances.keys()]);
  const list = el("div", { class: "choices", role: "group", "aria-label": "Classes" });
  const answer = (labels) => onAnswer(labels, seen);
  const accepted = () => (multi ? [...ticked] : suggested.slice(0, 1));

  function choose(name) {
    if (!multi) return answer([name]);
    if (!ticked.delete(name)) ticked.add(name);
    draw();
    rest();
    return () => choose(name);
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
    const named = accepted().map((name) => (!multi && name === state.other ? "none of these" : name));
    const what = named.length > 0 && el("bdi", { class: "accepted" }, named.join(", "));
    fill(accept, multi ? "Save" : "Accept", what, kbd("Enter"));
  }

  function confirm() {
    if (multi && field.chosen()) ticked.add(field.chosen());
    if (accepted().length > 0) answer(accepted());
  }

  const none = () => answer(multi ? [] : [state.other]);
  const noneChance = !multi && chances.has(state.other) && percent(chances.get(state.other));
  const noneButton = button(
    ["None of these", noneChance && el("span", { class: "chance" }, noneChance), kbd("0")],
    none,
  );
  // The field keeps the focus. Its list would close otherwise, and move the button from under the pointer.
  const accept = button("", confirm, { class: "primary", onmousedown: (event) => event.preventDefault() });
  const onPick = (name) => {
    ticked.delete(name); // Typing a name never unticks it.
    choose(name);
  };
  const field = picker(names, { onPick, onLeave, onEmpty: multi ? confirm : null });
  const buttons = [(multi || suggested.length > 0) && accept, noneButton, actions];
  draw();

  const keys = { Enter: confirm, 0: none, "/": () => field.input.focus() };
  for (let index = 0; index < NUMBERED; index++) {
    keys[index + 1] = () => (index < shown.length ? choose(shown[index]) : () => {});
  }
  const node = el("div", { class: "chooser" }, field.node, list, el("div", { class: "bar" }, buttons));
  return { node, keys, names, input: field.input };
}
