// The header's word on saving, and the alerts under it.

import { conflict } from "./conflicts.js";
import { button, code, el, plural, redraw } from "./dom.js";
import { discard, outbox, refused, unsent } from "./outbox.js";
import { downloadUnsaved } from "./rescue.js";
import { connection, state } from "./state.js";

const dismissed = new Set(); // the ids of the notices that the person has read

const isAnswer = (entry) => entry.path.endsWith("label");

function alert(title, text, ...actions) {
  return el("div", { class: "alert" }, el("p", {}, el("b", {}, title), " ", code(text)), actions);
}

function downloads(entries) {
  const kinds = [
    ["label", "Download unsaved labels", "unsaved-labels.csv"],
    ["audit/label", "Download unsaved audit answers", "unsaved-audit.csv"],
  ];
  return kinds
    .filter(([path]) => entries.some((entry) => entry.path === path))
    .map(([path, title, name]) => button(title, () => downloadUnsaved(path, name), { "data-focus": name }));
}

function trouble(waiting) {
  const kept = waiting.length > 0 ? ` This browser keeps ${plural(waiting.length, "unsaved answer")} until then.` : "";
  const status = connection.error?.status;
  if (state.phase === "failed") return null; // The page says why the command ended.
  if (status === 0) {
    const remedy = `Run the command again with --port ${location.port}, and open the address that it prints.`;
    return alert("The server is gone.", remedy + kept, downloads(waiting));
  }
  if (status === 401 || status === 403) {
    const remedy = "Open the address that the running command printed.";
    return alert("The server does not know this tab.", remedy + kept, downloads(waiting));
  }
  if (connection.error) return alert("The server has a problem.", connection.error.message + kept, downloads(waiting));
  if (outbox.error && waiting.length > 0) {
    const title = `${plural(waiting.length, "answer is", "answers are")} not saved yet.`;
    return alert(title, `${outbox.error.message} The page keeps trying.`, downloads(waiting));
  }
  return state.file_error ? alert("Labels cannot be saved.", state.file_error) : null;
}

function notice({ id, text }) {
  const dismiss = () => {
    dismissed.add(id);
    showStatus();
  };
  return alert("The file has changed.", text, button("Dismiss", dismiss, { "data-focus": id }));
}

function refusal(entries, title, verb) {
  if (entries.length === 0) return null;
  const reasons = [...new Set(entries.map((entry) => entry.refused))].join(" ");
  const close = button(verb, () => discard(entries), { "data-focus": verb });
  return alert(title, reasons, downloads(entries), close);
}

function refusals(entries) {
  const undos = entries.filter(({ path }) => path === "undo");
  const disputed = entries.filter(({ path, present }) => path !== "undo" && present);
  const others = entries.filter(({ path, present }) => path !== "undo" && !present);
  return [
    disputed.length > 0 && alert(...conflict(disputed)),
    refusal(others, `${plural(others.length, "answer was", "answers were")} refused.`, "Discard"),
    refusal(undos, "That could not be undone.", "Dismiss"),
  ];
}

function saving(waiting, rejected) {
  const stuck = (connection.error || outbox.error ? waiting.length : 0) + rejected.length;
  if (stuck > 0) return ["bad", `${stuck} not saved`];
  if (unsent().length > 0) return ["busy", "Saving…"];
  if (connection.error) return ["bad", "No server"];
  return state.phase === "ready" ? ["good", "All saved"] : ["", ""];
}

export function showStatus() {
  const [waiting, rejected] = [unsent().filter(isAnswer), refused()];
  const saved = document.getElementById("saved");
  [saved.className, saved.textContent] = saving(waiting, rejected.filter(isAnswer));
  saved.title = state.labels_file ?? "";
  const source = document.getElementById("source");
  source.textContent = source.title = state.source ?? "";

  const errors = [connection.error?.message, outbox.error?.message];
  const shown = [errors, errors.some(Boolean) && waiting.length, rejected.map(({ key }) => key)];
  const notices = (state.notices ?? []).filter(({ id }) => !dismissed.has(id));
  shown.push(state.fit_error, state.file_error, notices);
  redraw(document.getElementById("alerts"), shown, () => [
    trouble(waiting),
    refusals(rejected),
    notices.map(notice),
    state.fit_error && alert("The model could not be refitted.", `${state.fit_error} Labels are still saved.`),
  ]);
}
