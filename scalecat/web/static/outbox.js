// Changes on their way to the disk. They are sent one at a time, in order, and leave only when the server has saved
// them. Meanwhile they are in localStorage, so any tab on the same labels file can send them, after a reload too.
// Each has an id, so the server makes it once however often it is sent.

import { post } from "./api.js";
import { poll, state, tab } from "./state.js";

const REFUSALS = [400, 404, 412, 413, 422]; // Sending the same change again would not help.

export const outbox = { error: null, made: 0 };

const inMemory = new Map(); // entries for which localStorage had no room
const listeners = [];
const savedListeners = [];
let saved = []; // entries that the server has, and that `state` may not reflect yet
let waitingForEmpty = [];
let clock = 0;
let sending = false;

const prefix = () => `scalecat ${JSON.stringify(state.labels_path)} `;

function announce() {
  listeners.forEach((listener) => listener());
  if (unsent().length > 0) return;
  waitingForEmpty.forEach((resolve) => resolve());
  waitingForEmpty = [];
}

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

/** A refusal concerns the tab that made the change. That may be closed, so a page that opens later shows it too. */
const concernsUs = ({ madeIn, time }) => madeIn === tab || time < performance.timeOrigin;
export const refused = () => entries().filter((entry) => entry.refused && concernsUs(entry));
export const onOutbox = (listener) => listeners.push(listener);

/** The listener gets the entry, the server's result, and the length of the history with the change in it. */
export const onSaved = (listener) => savedListeners.push(listener);

/** The changes that `state` does not reflect yet, the oldest first. */
export function recent() {
  saved = saved.filter((entry) => entry.seenAfter > state.seen);
  return [...saved, ...unsent()];
}

/** The answers of an entry, each with its document's text. A skip counts as one without labels. */
export function answersOf({ body, text, texts }) {
  const answers = body.answers ?? (body.id === undefined ? [] : [body]);
  return answers.map((answer, index) => ({ ...answer, text: texts?.[index] ?? text ?? "" }));
}

export function whenSaved() {
  return unsent().length === 0 ? Promise.resolve() : new Promise((resolve) => waitingForEmpty.push(resolve));
}

export function discard(some) {
  some.forEach(forget);
  announce();
}

function newEntry(path, body, details) {
  clock = Math.max(clock + 1, Date.now());
  outbox.made += 1;
  const change = crypto.randomUUID();
  const whole = { seen: state.seen, tab, ...body, change };
  return { ...details, key: prefix() + change, time: clock, madeIn: tab, path, body: whole };
}

/**
 * Queue a POST, and return the id of its change. `body.seen` is `state.seen` when the choices were drawn.
 * The details are `what`, which says in words what Undo would take back, and `text` or `texts`.
 */
export function send(path, body, details = {}) {
  const entry = newEntry(path, body, details);
  keep(entry);
  announce();
  flush();
  return entry.body.change;
}

/** For a change whose maker waits for the outcome. It throws if the change is refused. */
export async function sendNow(path, body, what) {
  if (unsent().length > 0) throw new Error("Some answers are not saved yet. Try again when they are.");
  await deliver(newEntry(path, body, { what }));
  announce();
  poll();
}

async function deliver(entry) {
  const { result, seen } = await post(entry.path, entry.body);
  saved.push({ ...entry, seenAfter: seen });
  savedListeners.forEach((listener) => listener(entry, result, seen));
}

async function drain() {
  for (let entry = unsent()[0]; entry; entry = unsent()[0]) {
    try {
      await deliver(entry);
      forget(entry);
    } catch (error) {
      if (!REFUSALS.includes(error.status)) throw error;
      const seenAfter = Math.max(state.seen, saved.at(-1)?.seenAfter ?? 0);
      keep({ ...entry, refused: error.message, present: error.present, seenAfter });
    }
    outbox.error = null;
    announce();
  }
}

/** Send what is waiting. It is called again after each poll, which is how a failed change is retried. */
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

addEventListener("storage", announce);
addEventListener("beforeunload", (event) => {
  if (inMemory.size > 0 || (outbox.error && unsent().length > 0)) event.preventDefault();
});
