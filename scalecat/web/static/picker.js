// A field that finds a class as its name is typed, or names a new one.

import { className, el, fill, kbd } from "./dom.js";
import { answersOf, recent } from "./outbox.js";
import { state } from "./state.js";

let made = 0;

/** The classes on the server, and those named by answers that `state` does not reflect yet. */
export function classNames() {
  const named = recent()
    .flatMap(answersOf)
    .flatMap(({ labels }) => labels ?? []);
  return [...new Set([...state.classes.map(({ name }) => name), ...named])];
}

const plain = (text) =>
  text
    .normalize("NFKC")
    .toLowerCase()
    .replace(/[\s_./-]+/g, " ")
    .trim();

/**
 * The classes that the typed text may mean. `likely` has the very name, and then names whose words start so. `unlikely`
 * has those that only hold the text, since `sport` does not mean `transport`.
 */
function matching(names, typed) {
  const query = plain(typed);
  const words = query.split(" ");
  const tests = [
    (name) => name === typed,
    (name) => query && plain(name) === query,
    (name) => query && plain(name).startsWith(query),
    (name) => query && words.every((word) => ` ${plain(name)}`.includes(` ${word}`)),
  ];
  const likely = [...new Set(tests.flatMap((test) => names.filter(test)))];
  const unlikely = names.filter((name) => !likely.includes(name) && words.every((word) => plain(name).includes(word)));
  return { likely, unlikely };
}

/**
 * `onChange` is called when the text or the highlighted class changes. Nothing is listed for a text that `isNumber`.
 * A new class is never highlighted by typing alone: it takes an arrow key or a click.
 */
export function picker(names, { onPick, onChange, isNumber }) {
  const id = `picker-${made++}`;
  const title = "Type a class or its number, or name a new one";
  const list = el("ul", { id, role: "listbox", "aria-label": "Classes", tabindex: -1, hidden: true });
  const input = el("input", {
    role: "combobox",
    "aria-label": title,
    "aria-controls": id,
    "aria-expanded": "false",
    placeholder: title,
    dir: "auto",
    autocomplete: "off",
    spellcheck: "false",
    oninput: () => show(input.value.trim() !== ""),
    onclick: () => show(true),
    onblur: () => !list.hidden && !input.value && show(false),
  });
  let options = [];
  let active = -1;

  function option(name, index) {
    const keys = index === 0 && [kbd("↓"), kbd("Enter")];
    const mark = !names.includes(name) && el("span", { class: "bar" }, el("span", { class: "tag" }, "New class"), keys);
    return el("li", { id: `${id}-${index}`, role: "option", onclick: () => onPick(name) }, className(name), mark);
  }

  function show(isWanted) {
    const typed = input.value.trim();
    const { likely, unlikely } = matching(names, typed);
    const fresh = typed && !names.includes(typed) ? [typed] : [];
    options = isWanted && !isNumber(typed) ? [...likely, ...fresh, ...unlikely] : [];
    fill(list, options.map(option));
    list.hidden = options.length === 0;
    input.ariaExpanded = String(!list.hidden);
    highlight(!list.hidden && likely.length > 0 ? 0 : -1);
  }

  function highlight(index) {
    list.children[active]?.removeAttribute("aria-selected");
    active = index;
    list.children[active]?.setAttribute("aria-selected", "true");
    list.children[active]?.scrollIntoView({ block: "nearest" });
    input.setAttribute("aria-activedescendant", list.children[active]?.id ?? "");
    onChange();
  }

  /** Move the highlight. Returns whether there is a list to move in. */
  function step(by) {
    if (!list.hidden) highlight(Math.min(Math.max(active + by, 0), options.length - 1));
    return !list.hidden;
  }

  function clear() {
    input.value = "";
    show(false);
  }

  return { node: el("div", { class: "picker" }, input, list), input, step, clear, chosen: () => options[active] };
}
