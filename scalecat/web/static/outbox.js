// Answers on their way to the disk. They are sent one at a time, in order, and leave only when the server has saved
// them. Meanwhile they are in localStorage, so any tab on the same labels file can send them, after a reload too.

import { post } from "./api.js";
import { poll, state } from "./state.js";

const REFUSALS = [400, 404, 413, 422]; // Sending the same answer again would not help.

const REPLACED = "scalecat-replaced"; // [key, labels] for the latest answers that overwrote a label
const MOST_REPLACED = 200;
const SETTLE_MS = 150;

export const outbox = { error: null };

const inMemory = new Map(); // entries for which localStorage had no room
const listeners = [];
const tab = crypto.randomUUID();
let clock = 0;
let sending = false;
let otherTabWrote = false;

const prefix = () => `scalecat ${JSON.stringify(state.labels_path)} `;
const announce = () => listeners.forEach((listener) => listener());

function stored() {
  try {
    const keys = Object.keys(localStorage).filter((key) => key.startsWith(prefix()));
    return keys.map((key) => JSON.parse(localStorage.getItem(key))).filter(Boolean);
  } catch {
    return []; // The browser forbids storage.
  }
}

function keep(entry) {
  try {
    localStorage.setItem(entry.key, JSON.stringify(entry));
    inMemory.delete(entry.key);
  } catch {
    forget(entry);
    inMemory.set(entry.key, entry);
  }
}

function forget(entry) {
  inMemory.delete(entry.key);
  if (stored().some(({ key }) => key === entry.key)) localStorage.removeItem(entry.key);
}

const entries = () => [...stored(), ...inMemory.values()].sort((a, b) => a.time - b.time);

export const unsent = () => entries().filter((entry) => !entry.refused);
export const refused = () => entries().filter((entry) => entry.refused);
export const onOutbox = (listener) => listeners.push(listener);

export function discardRefused() {
  refused().forEach(forget);
  announce();
}

/** Queue a POST, and return its key. `undoes` is the key of an earlier answer that this one takes back. */
export function send(path, body, { text = "", undoes = null } = {}) {
  clock = Math.max(clock + 1, Date.now());
  const key = `${prefix()}${clock} ${tab}`;
  keep({ key, time: clock, path, body, text, undoes, tries: 0 });
  announce();
  flush();
  return key;
}

function replaced() {
  try {
    return JSON.parse(localStorage.getItem(REPLACED)) ?? [];
  } catch {
    return [];
  }
}

function noteReplaced(key, labels) {
  try {
    localStorage.setItem(REPLACED, JSON.stringify([...replaced(), [key, labels]].slice(-MOST_REPLACED)));
  } catch {
    // An undo then restores the labels that this tab knew of.
  }
}

async function deliver(entry) {
  // Another tab may have labelled the document since this one fetched it. An undo brings that label back.
  const earlier = new Map(replaced()).get(entry.undoes);
  const { previous } = await post(entry.path, earlier ? { ...entry.body, labels: earlier } : entry.body);
  // An answer that is sent again, because its first reply was lost, finds itself there.
  const isRepeat = entry.tries > 0 && JSON.stringify(previous) === JSON.stringify(entry.body.labels);
  if (previous && !isRepeat) noteReplaced(entry.key, previous);
}

async function drain() {
  // The lock can arrive before the other tab's last writes do, and an answer sent twice could overrule a later one.
  if (otherTabWrote) await new Promise((resolve) => setTimeout(resolve, SETTLE_MS));
  otherTabWrote = false;
  for (let entry = unsent()[0]; entry; entry = unsent()[0]) {
    try {
      keep({ ...entry, tries: entry.tries + 1 });
      await deliver(entry);
      forget(entry);
    } catch (error) {
      if (!REFUSALS.includes(error.status)) throw error;
      keep({ ...entry, refused: error.message });
    }
    outbox.error = null;
    announce();
  }
}

/** Send what is waiting. It is called again after each poll, which is how a failed answer is retried. */
export async function flush() {
  if (sending || state.phase !== "ready" || unsent().length === 0) return;
  sending = true;
  try {
    await navigator.locks.request(prefix(), drain);
    poll();
  } catch (error) {
    outbox.error = error;
  }
  sending = false;
  announce();
}

addEventListener("storage", () => {
  otherTabWrote = true;
  announce();
});
addEventListener("beforeunload", (event) => {
  if (inMemory.size > 0 || (outbox.error && unsent().length > 0)) event.preventDefault();
});
