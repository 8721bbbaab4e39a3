// What the server last said about itself. The views read `state`, and are told when it has been read again.

import { get } from "./api.js";

const IDLE_MS = 1000;
const BUSY_MS = 250;
const PATIENCE_MS = 15000;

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
  const outcome = await get("state", {}, AbortSignal.timeout(PATIENCE_MS)).catch((error) => error);
  polling = false;
  connection.error = outcome instanceof Error ? outcome : null;
  if (!connection.error) Object.assign(state, outcome);
  const busy = state.phase === "loading" || state.fitting || state.finish?.status === "running";
  const pause = busy && !connection.error ? BUSY_MS : IDLE_MS;
  timer = setTimeout(poll, again ? 0 : pause);
  for (const listener of listeners) listener();
}
