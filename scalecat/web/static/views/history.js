// Every change, newest first. Any of them can be taken back, and so can the taking back.

import { get } from "../api.js";
import { button, el, empty, fill, note, number, plural, waiting } from "../dom.js";
import { sendNow } from "../outbox.js";
import { PAGE, pages, remember } from "../pages.js";
import { state } from "../state.js";
import { takenBack } from "../undo.js";

function edits({ edits: listed, edited }) {
  const line = ({ sheet, text, before, after }) => {
    const audit = sheet === "audit" && el("span", { class: "tag" }, "Audit");
    const cells = [el("bdi", {}, before || "no label"), " → ", el("bdi", {}, after || "no label")];
    return el("li", {}, el("b", {}, cells), audit, el("bdi", { class: "clipped" }, text));
  };
  const list = el("ul", { class: "edits" }, listed.map(line));
  if (edited <= 1) return list;
  const more = edited > listed.length && note(`And ${number(edited - listed.length)} more.`);
  return el("details", {}, el("summary", {}, plural(edited, "label")), list, more);
}

function item(change) {
  const problem = el("p", { class: "problem", role: "alert" });
  const takeBack = () =>
    sendNow("undo", { undoes: change.id }, takenBack(change)).catch(({ message }) => fill(problem, message));
  const action = change.stands ? button("Take back", takeBack) : el("span", { class: "tag" }, "Taken back");
  const time = el("time", { class: "note", datetime: change.time }, new Date(change.time).toLocaleString());
  const text = change.edited === 0 && change.text && el("bdi", { class: "clipped note" }, change.text);
  const about = el("div", {}, el("p", {}, el("bdi", {}, change.what), " ", time), text, edits(change), problem);
  return el("li", {}, about, change.kind !== "start" && action);
}

export function history(parameters) {
  const card = el("section", { class: "card", tabindex: -1 }, waiting("Fetching the history"));
  let place = Number(parameters.get("offset")) || 0;
  let seen = null;

  async function fetchPage(offset) {
    place = offset;
    if (card.isConnected) remember("history", { offset });
    const { total, changes } = await get("history", { offset, n: PAGE });
    return { total, items: changes };
  }

  function draw(changes, total) {
    if (total === 0) return empty("No changes yet", "Each answer, renaming and edit of the file will be listed here.");
    return el("ul", { class: "history" }, changes.map(item));
  }

  const load = pages(card, { fetchPage, draw });

  function update() {
    if (seen !== state.seen) load(place);
    seen = state.seen;
  }

  const lead = note("Taking a change back leaves alone whatever was changed after it.");
  const heading = el("div", { class: "heading" }, el("div", {}, el("h1", {}, "History"), lead));
  return { node: el("div", { class: "single" }, heading, card), update };
}
