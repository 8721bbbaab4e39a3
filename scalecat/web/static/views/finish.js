// Training on the whole corpus, the results, and the commands that do the same.

import { downloadAddress, post } from "../api.js";
import { button, code, el, empty, failure, note, plural, redraw, waiting, warnings } from "../dom.js";
import { unsent } from "../outbox.js";
import { poll, state } from "../state.js";

function download({ name, url }) {
  return el(
    "a",
    { class: "button", href: downloadAddress(url), download: true, "data-focus": name },
    `Download ${name}`,
  );
}

function commands() {
  const text = state.finish.commands.join("\n");
  if (!text) return null;
  const copy = button("Copy", async () => {
    copy.textContent = await navigator.clipboard.writeText(text).then(
      () => "Copied",
      () => "Could not copy",
    );
  });
  const top = el("div", { class: "bar pages" }, el("h2", {}, "The same from the command line"), copy);
  return el("section", { class: "card" }, top, el("pre", {}, code(text)));
}

export function finish() {
  const card = el("section", { class: "card" });
  const below = el("div");
  let problem = null;

  async function train() {
    problem = unsent().length > 0 ? "Some answers are not saved yet. Try again when they are." : null;
    if (!problem) await post("finish").catch((error) => (problem = error.message));
    poll();
  }

  function outcome() {
    const { status, error, stale, downloads } = state.finish;
    const start = (title, disabled) => button(title, train, { class: "primary", disabled, "data-focus": "train" });
    const labels = download({ name: "labels.csv", url: "/download/labels.csv" });
    if (status === "running") return waiting("Training on the whole corpus", state.finish);
    if (problem || status === "failed") return failure("The training did not finish", problem ?? error, train);
    if (status === "done") {
      const links = downloads.map(download);
      if (stale)
        return empty(
          "These results are out of date",
          "The labels, the audit or the corpus have changed since.",
          start("Train again"),
          links,
        );
      const ready = "The predictions are your own table, with a class for each row. The report says what was measured.";
      return [empty("The corpus is categorised", ready, links), warnings(state.finish.warnings)];
    }
    if (state.labelled === 0 && state.classes.length < 2) {
      return empty("Nothing to train on yet", "Label a few documents of each class first.", start("Train", true));
    }
    const plan =
      `The model learns from your ${plural(state.labelled, "label")} and all ` +
      `${plural(state.documents, "document")}, then predicts a class for each. You can go on labelling meanwhile.`;
    return empty("Train on the whole corpus", plan, start("Train"), state.labelled > 0 && labels);
  }

  function update() {
    redraw(card, [state.finish, state.labelled, problem], outcome);
    redraw(below, state.finish.commands, commands);
  }

  const lead = note("Your labels are in ", el("bdi", {}, state.labels_file), ".");
  const heading = el("div", { class: "heading" }, el("div", {}, el("h1", {}, "Finish"), lead));
  return { node: el("div", { class: "single" }, heading, card, below), update };
}
