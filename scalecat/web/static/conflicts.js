// Changes that the server refused. Where somebody else changed the document first, the person decides.

import { button, el, plural } from "./dom.js";
import { answersOf, discard, send } from "./outbox.js";
import { inWords } from "./undo.js";

/** Send the answers again, now in knowledge of what the documents have. */
function resend(entry, answers) {
  discard([entry]);
  if (answers.length === 0) return;
  const informed = answers.map(({ id, labels, expected, add }) => {
    return { id, labels, add, expected: Object.hasOwn(entry.present, id) ? entry.present[id] : expected };
  });
  const texts = answers.map(({ text }) => text);
  send(entry.path, { answers: informed, seen: entry.body.seen }, { what: inWords(answers[0].labels), texts });
}

/** The title, the text and the buttons of an alert about the first of these entries. */
export function conflict([entry, ...others]) {
  const answers = answersOf(entry);
  const isDisputed = ({ id }) => Object.hasOwn(entry.present, id);
  const { labels, text } = answers.find(isDisputed) ?? answers[0];
  const more = others.length > 0 ? ` ${plural(others.length, "more conflict follows", "more conflicts follow")}.` : "";
  const undisputed = answers.filter((answer) => !isDisputed(answer));
  return [
    "Your answer was not saved.",
    `${entry.refused} Your answer: ${inWords(labels)}.${more}`,
    el("bdi", { class: "clipped quoted" }, text.slice(0, 200)),
    button("Use mine", () => resend(entry, answers), { "data-focus": "mine" }),
    button("Keep the other", () => resend(entry, undisputed), { "data-focus": "other" }),
  ];
}
