// Answers that the server never got, as a CSV file that `train` reads. It is written as sources/spreadsheet.py and
// sources/label_sets.py would write it.

import { el } from "./dom.js";
import { answersOf, refused, unsent } from "./outbox.js";
import { state } from "./state.js";

const HEADER = 'id,"text",label'; // These quotes say that cells which look like formulas are escaped.
const FORMULA = /^'*[ \n\f]*[=+\-@\t\r＝＋－＠]/;

function cell(text) {
  const safe = FORMULA.test(text) ? `'${text}` : text;
  return `"${safe.replaceAll('"', '""')}"`;
}

function labelCell(labels) {
  if (!state.multi_label) return labels[0];
  return labels.map((name) => name.replaceAll("|", "\\|")).join("|") || "(none)";
}

export function downloadUnsaved(path, name) {
  const entries = [...refused(), ...unsent()];
  const undone = new Set(entries.map(({ body }) => body.undoes).filter(Boolean));
  const answers = entries.filter((entry) => entry.path === path && !undone.has(entry.body.change)).flatMap(answersOf);
  const latest = new Map(answers.map((answer) => [answer.id, answer]));
  const rows = [...latest.values()]
    .filter(({ labels }) => labels !== null)
    .map(({ id, text, labels, expected, add }) => [
      id,
      text,
      labelCell(add ? [...(expected ?? []), ...labels] : labels),
    ])
    .map((cells) => cells.map(cell).join(","));
  const file = new Blob([["\ufeff" + HEADER, ...rows, ""].join("\n")], { type: "text/csv" });
  el("a", { href: URL.createObjectURL(file), download: name }).click();
}
