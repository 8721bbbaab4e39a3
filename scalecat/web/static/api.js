// Requests to the server that sent this page.

const token = new URLSearchParams(location.search).get("token") ?? "";

/** `status` is the HTTP status, or 0 if no answer came. After a conflict, `present` has the labels by id. */
class RequestError extends Error {
  constructor(status, message, present = null) {
    super(message);
    this.status = status;
    this.present = present;
  }
}

async function request(path, options) {
  let response, body;
  try {
    const headers = { "X-Scalecat-Token": token, "Content-Type": "application/json" };
    response = await fetch(`/api/${path}`, { ...options, headers, cache: "no-store" });
    body = await response.json();
  } catch {
    if (!response || response.ok) throw new RequestError(0, "The server does not answer.");
  }
  if (response.ok) return body;
  throw new RequestError(response.status, body?.error ?? `The server answered ${response.status}.`, body?.present);
}

export const get = (path, query = {}, signal) => request(`${path}?${new URLSearchParams(query)}`, { signal });
export const post = (path, body = {}) => request(path, { method: "POST", body: JSON.stringify(body) });

export function downloadAddress(path) {
  const address = new URL(path, location.origin);
  address.searchParams.set("token", token);
  return address.href;
}
