// What the server last said about itself. The views read `state`, and are told when it has been read again.

import { get } from "./api.js";

const IDLE_MS = 1000;
const BUSY_MS = 250;
const PATIENCE_MS = 15000;

export const state = { phase: "connecting", classes: [] };
export const connection = { error: null };

const listeners = [];
let timer;
let latest = 0;

export const onState = (listener) => listeners.push(listener);

export async function poll() {
  clearTimeout(timer);
  const turn = ++latest;
  const outcome = await get("state", {}, AbortSignal.timeout(PATIENCE_MS)).catch((error) => error);
  if (turn !== latest) return;
  connection.error = outcome instanceof Error ? outcome : null;
  if (!connection.error) Object.assign(state, outcome);
  const busy = state.phase === "loading" || state.fitting || state.finish?.status === "running";
  timer = setTimeout(poll, busy && !connection.error ? BUSY_MS : IDLE_MS);
  for (const listener of listeners) listener();
}
