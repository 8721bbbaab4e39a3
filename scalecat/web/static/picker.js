// A field that finds a class as its name is typed, or names a new one.

import { className, el, fill } from "./dom.js";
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
 * What the typed text may mean, the likeliest first: the very name, names whose words start so, and a new class. Names
 * that only hold the text come after that, since `sport` does not mean `transport`.
 */
function matching(names, typed) {
  const query = plain(typed);
  const words = query.split(" ");
  const rank = (name) => {
    if (name === typed) return 0;
    if (plain(name) === query) return 1;
    if (plain(name).startsWith(query)) return 2;
    return words.every((word) => ` ${plain(name)}`.includes(` ${word}`)) ? 3 : 5;
  };
  const found = names.filter((name) => words.every((word) => plain(name).includes(word)));
  const ranked = found.map((name) => [name, rank(name)]);
  if (typed && !names.includes(typed)) ranked.push([typed, 4]);
  return ranked.sort((a, b) => a[1] - b[1]).map(([name]) => name);
}

/** `onLeave` is called on Escape, and `onEmpty` on Enter with nothing chosen. */
export function picker(names, { onPick, onLeave, onEmpty }) {
  const id = `picker-${made++}`;
  const title = "Type a class, or name a new one";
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
    onfocus: open,
    oninput: open,
    onblur: close,
    onkeydown: press,
  });
  let options = [];
  let active = -1;

  function open() {
    const typed = input.value.trim();
    options = matching(names, typed);
    const items = options.map((name, index) => {
      const onmousedown = (event) => {
        event.preventDefault(); // The field keeps the focus.
        pick(name);
      };
      const mark = !names.includes(name) && el("span", { class: "tag" }, "New class");
      return el("li", { id: `${id}-${index}`, role: "option", onmousedown }, className(name), mark);
    });
    fill(list, items);
    expand(list.children.length > 0);
    highlight(typed ? 0 : -1);
  }

  function expand(expanded) {
    list.hidden = !expanded;
    input.setAttribute("aria-expanded", String(expanded));
  }

  function close() {
    expand(false);
    highlight(-1);
  }

  function highlight(index) {
    list.children[active]?.removeAttribute("aria-selected");
    active = index;
    list.children[active]?.setAttribute("aria-selected", "true");
    list.children[active]?.scrollIntoView({ block: "nearest" });
    input.setAttribute("aria-activedescendant", list.children[active]?.id ?? "");
  }

  function pick(name) {
    input.value = "";
    close();
    onPick(name);
  }

  function press(event) {
    if (event.isComposing) return; // This Enter ends a Korean syllable.
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) {
      if (list.hidden) open();
      highlight(Math.min(Math.max(active + step, 0), options.length - 1));
    } else if (event.key === "Enter") {
      if (active >= 0) pick(options[active]);
      else if (!event.repeat && !input.value) onEmpty?.();
    } else if (event.key === "Escape") {
      input.value = "";
      onLeave();
    } else return;
    event.preventDefault();
  }

  /** The class that Enter would pick for what stands in the field, if anything does. */
  const chosen = () => input.value.trim() && matching(names, input.value.trim())[0];

  const node = el("div", { class: "picker" }, input, el("kbd", { "aria-hidden": "true" }, "/"), list);
  return { node, input, chosen };
}
