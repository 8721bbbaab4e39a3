// The documents that come next, fetched ahead so that a key press never waits for the server.

import { post } from "./api.js";
import { isTyping } from "./keys.js";
import { answersOf, refused, send, unsent, whenSaved } from "./outbox.js";
import { inWords } from "./undo.js";

const LOW = 15;

export class Queue {
  current = null; // on the screen. A fetch never replaces it
  error = null;
  loaded = false;
  fetching = false;
  #upcoming = [];
  #passed = new Set(); // A fetch that began before an answer was saved still lists its document.
  #answered = new Map(); // documents by the id of their change
  #stale = false;

  /**
   * `sheet` is "labels" or "audit". `fetchNext` gets the number of documents that it will list in vain.
   * `onChange` is called when there is another document to show, or news of why there is none.
   */
  constructor(sheet, fetchNext, onChange) {
    Object.assign(this, { sheet, fetchNext, onChange });
  }

  answer(labels, seen) {
    const path = this.sheet === "audit" ? "audit/label" : "label";
    this.#record(path, { labels, expected: this.current.labels, seen }, inWords(labels));
  }

  skip() {
    this.#record("skip", { skipped: true }, "Skipped");
  }

  #record(path, body, what) {
    const doc = this.current;
    this.#answered.set(send(path, { id: doc.id, ...body }, { what, text: doc.text }), doc);
    this.#advance();
  }

  #advance() {
    this.#passed.add(this.current.id);
    this.current = this.#upcoming.shift() ?? null;
    if (this.#upcoming.length < LOW) this.refresh();
    this.onChange();
  }

  /** Show the document of a change that is being taken back. It shows at once, since the next key is meant for it. */
  async bringBack({ id, kind, sheet, document: key, text, before }) {
    if (sheet !== this.sheet) return;
    if (kind === "undo") return this.current?.id === key && this.#advance(); // The document gets its answer back.
    const known = this.#answered.get(id);
    const doc = known ?? { id: key, text, labels: before, guesses: [], suggested: [] };
    this.#show(doc);
    await whenSaved();
    if (this.current === doc) this.reload(Boolean(known));
  }

  /** Show the current document with what the server says of it now, unless an answer is being typed. */
  async reload(onlyIfRelabelled = false) {
    const before = this.current;
    const reply = await post("documents", { sheet: this.sheet, ids: [before.id] }).catch(() => null);
    const doc = reply?.documents[0];
    if (!doc || this.current !== before || isTyping()) return;
    if (!onlyIfRelabelled || JSON.stringify(doc.labels) !== JSON.stringify(before.labels)) this.#show(doc);
  }

  #show(doc) {
    this.#passed.delete(doc.id);
    this.#upcoming = [this.current, ...this.#upcoming].filter((other) => other && other.id !== doc.id);
    this.current = doc;
    this.onChange();
  }

  async refresh() {
    this.#stale = true;
    if (this.fetching) return;
    this.fetching = true;
    while (this.#stale) {
      this.#stale = false;
      await this.#fetch();
      this.fetching = this.#stale;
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
