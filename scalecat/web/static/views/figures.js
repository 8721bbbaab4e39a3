// An audit's figures: the shares of the classes, and with --by those of each group and how two groups differ.

import { className, el, meter, note } from "../dom.js";

function table(header, rows, kind) {
  const head = header.map((title) => el("th", {}, el("bdi", {}, title)));
  const line = ([first, ...cells]) =>
    el(
      "tr",
      {},
      [first, ...cells].map((cell) => el("td", {}, cell)),
    );
  const node = el("table", { class: kind }, el("thead", {}, el("tr", {}, head)), el("tbody", {}, rows.map(line)));
  return el("div", { class: "wide", tabindex: 0 }, node);
}

const named = ([name, ...cells]) => [className(name), ...cells];

function shares({ counts, plan }) {
  const most = Math.max(1, ...counts.map(({ high }) => high));
  const rows = counts.map(({ label, low, high, cells }) => [
    [className(label), meter(high / most, low / most)],
    ...cells,
  ]);
  const header = ["Class", "Share", "90% interval", "Count", "90% interval"];
  return [el("h2", {}, "How common is each class?"), table(header, rows, "counts"), note(plan)];
}

function byGroup({ by, total, header, rows }) {
  const some = header.length - 1 < total && note(`These are ${header.length - 1} of the ${total} groups.`);
  return [el("h2", {}, "Shares by ", el("bdi", {}, by)), table(header, rows.map(named), "groups"), some];
}

function comparison({ groups, changes }, onCompare) {
  const selects = ["Compare", "With"].map((title, side) => {
    const chosen = changes?.compared[side];
    const names = [...new Set([...groups.names, ...(changes?.compared ?? [])])];
    const options = names.map((name) => el("option", { value: name, selected: name === chosen }, name));
    const attributes = { "aria-label": title, "data-focus": title, onchange };
    return el("select", attributes, !changes && el("option", { value: "" }, "Choose"), options);
  });
  function onchange() {
    const [from, to] = selects.map(({ value }) => value);
    if (from && to && from !== to) onCompare({ from, to });
  }
  return [
    el("h2", {}, "Did it change?"),
    el("div", { class: "bar" }, "From", selects[0], "to", selects[1]),
    changes && [
      changes.words.map((words) => note(words)),
      table(changes.header, changes.rows.map(named), "differences"),
    ],
  ];
}

export function figures(sheet, onCompare) {
  const parts = [shares(sheet)];
  if (sheet.groups) parts.push(byGroup(sheet.groups));
  if (sheet.groups?.total > 1) parts.push(comparison(sheet, onCompare));
  return parts.map((part) => el("section", { class: "card figures" }, part));
}
