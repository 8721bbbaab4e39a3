// The documents that come next, fetched ahead so that a key press never waits for the server.

import { post } from "./api.js";
import { answersOf, refused, send, unsent, whenSaved } from "./outbox.js";
import { inWords, undo } from "./undo.js";

const LOW = 15;

export class Queue {
  current = null; // on the screen. A fetch never replaces it
  error = null;
  loaded = false;
  #upcoming = [];
  #passed = new Set(); // A fetch that began before an answer was saved still lists its document.
  #answered = new Map(); // documents by the id of their change
  #fetching = false;
  #stale = false;

  /**
   * `sheet` is "labels" or "audit". `fetchNext` gets the number of documents that it will list in vain.
   * `onChange` is called when there is another document to show, or news of why there is none.
   */
  constructor(sheet, fetchNext, onChange) {
    Object.assign(this, { sheet, fetchNext, onChange });
  }

  /** Like `skip`, this returns a function that takes it back. */
  answer(labels, seen) {
    const path = this.sheet === "audit" ? "audit/label" : "label";
    return this.#record(path, { labels, expected: this.current.labels, seen }, inWords(labels));
  }

  skip() {
    return this.#record("skip", { skipped: true }, "Skipped");
  }

  #record(path, body, what) {
    const doc = this.current;
    this.#answered.set(send(path, { id: doc.id, ...body }, { what, text: doc.text }), doc);
    this.#passed.add(doc.id);
    this.current = this.#upcoming.shift() ?? null;
    if (this.#upcoming.length < LOW) this.refresh();
    this.onChange();
    return undo;
  }

  /** Show the document of a change that is being taken back. */
  async bringBack(change) {
    if (change.sheet !== this.sheet) return;
    const known = this.#answered.get(change.id);
    if (known) this.#show(known);
    await whenSaved();
    const doc = await this.#present(change.document);
    const isOutdated = this.current === known && JSON.stringify(doc?.labels) !== JSON.stringify(known.labels);
    if (doc && (!known || isOutdated)) this.#show(doc);
  }

  /** Show the current document with what the server says of it now. */
  async reload() {
    const before = this.current;
    const doc = await this.#present(before.id);
    if (doc && this.current === before) this.#show(doc);
  }

  async #present(id) {
    const found = await post("documents", { sheet: this.sheet, ids: [id] }).catch(() => null);
    return found?.documents[0];
  }

  #show(doc) {
    this.#passed.delete(doc.id);
    this.#upcoming = [this.current, ...this.#upcoming].filter((other) => other && other.id !== doc.id);
    this.current = doc;
    this.onChange();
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
    const own = [...unsent(), ...refused()].filter(({ path }) => (path === "audit/label") === (this.sheet === "audit"));
    this.#passed = new Set(own.flatMap(answersOf).map(({ id }) => id));
    try {
      const documents = await this.fetchNext(this.#passed.size);
      this.#upcoming = documents.filter(({ id }) => id !== this.current?.id && !this.#passed.has(id));
      this.error = null;
      this.loaded = true;
    } catch (error) {
      this.error = error;
    }
  }
}
