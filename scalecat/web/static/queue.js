// The documents that come next, fetched ahead so that a key press never waits for the server.

import { get } from "./api.js";
import { unsent } from "./outbox.js";

const AHEAD = 30;
const LOW = 15;

export class Queue {
  current = null; // on the screen: only `advance` and `putBack` replace it
  error = null;
  loaded = false;
  #upcoming = [];
  #passed = new Set(); // A fetch that began before an answer was saved still lists its document.
  #fetching = false;
  #stale = false;

  /** `onChange` is called when a fetch has ended while there was no document to show. */
  constructor(query, onChange) {
    this.query = query;
    this.onChange = onChange;
  }

  advance() {
    this.#passed.add(this.current.id);
    this.current = this.#upcoming.shift() ?? null;
    if (this.#upcoming.length < LOW) this.refresh();
  }

  putBack(doc) {
    this.#passed.delete(doc.id);
    this.#upcoming = [this.current, ...this.#upcoming].filter((other) => other && other.id !== doc.id);
    this.current = doc;
  }

  get fetching() {
    return this.#fetching;
  }

  async refresh() {
    this.#stale = true;
    if (this.#fetching) return;
    this.#fetching = true;
    while (this.#stale) {
      this.#stale = false;
      await this.#fetch();
      this.#fetching = this.#stale;
      if (this.current) continue;
      this.current = this.#upcoming.shift() ?? null;
      this.onChange();
    }
  }

  async #fetch() {
    const answered = new Set(unsent().map((entry) => entry.body.id));
    // A suspect label that was kept is still suspect, so the server lists it again.
    const n = AHEAD + answered.size + (this.query.mode === "suspect" ? this.#passed.size : 0);
    try {
      const { documents } = await get("queue", { ...this.query, n });
      const fresh = ({ id }) => id !== this.current?.id && !this.#passed.has(id) && !answered.has(id);
      this.#upcoming = documents.filter(fresh);
      this.error = null;
      this.loaded = true;
    } catch (error) {
      this.error = error;
    }
  }
}
