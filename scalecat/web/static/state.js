// What the server last said about itself. The views read `state`, and are told when it has been read again.

import { get } from "./api.js";

const IDLE_MS = 1000;
const BUSY_MS = 250;
const PATIENCE_MS = 15000;

/** A tab keeps its name over a reload. It is stored only while the page is away, so a duplicated tab gets its own. */
function tabName() {
  try {
    const name = sessionStorage.getItem("scalecat-tab") ?? crypto.randomUUID();
    sessionStorage.removeItem("scalecat-tab");
    addEventListener("pagehide", () => sessionStorage.setItem("scalecat-tab", name));
    return name;
  } catch {
    return crypto.randomUUID(); // The browser forbids storage.
  }
}

export const tab = tabName();
export const state = { phase: "connecting", classes: [] };
export const connection = { error: null };

const listeners = [];
let timer;
let polling = false;
let again = false;

export const onState = (listener) => listeners.push(listener);

/** Read the state now, or as soon as the reading that is under way has ended. */
export async function poll() {
  again = polling;
  if (polling) return;
  polling = true;
  clearTimeout(timer);
  const outcome = await get("state", { tab }, AbortSignal.timeout(PATIENCE_MS)).catch((error) => error);
  polling = false;
  connection.error = outcome instanceof Error ? outcome : null;
  if (!connection.error) Object.assign(state, outcome);
  const busy = state.phase === "loading" || state.fitting || state.finish?.status === "running";
  const pause = busy && !connection.error ? BUSY_MS : IDLE_MS;
  timer = setTimeout(poll, again ? 0 : pause);
  for (const listener of listeners) listener();
}
