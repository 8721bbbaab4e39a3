// A document's text, for reading.

import { el, fill } from "./dom.js";

const SHORT = 240; // characters that are set in larger type
const UNSPACED = /[\p{sc=Hangul}\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}]/u;
const LETTER = "[\\p{L}\\p{M}\\p{N}]";

/** Korean breaks between words, and gets Korean fonts, only if it is marked as Korean. */
export const language = (text) => (/\p{sc=Hangul}/u.test(text.slice(0, 500)) ? "ko" : null);

export function reading(text) {
  const attributes = { tabindex: 0, role: "article", "aria-label": "Document", dir: "auto", lang: language(text) };
  const node = el("div", { class: text.length <= SHORT ? "text short" : "text", ...attributes });
  return fill(node, text.trim() || el("span", { class: "note" }, "This document is empty."));
}

function pattern(word) {
  const literal = word.replace(/[.*+?^${}()|[\]\\/]/g, "\\$&").replaceAll(" ", "[^\\p{L}\\p{N}]+");
  return UNSPACED.test(word) ? literal : `(?<!${LETTER})${literal}(?!${LETTER})`;
}

function anyOf(words) {
  const patterns = words
    .filter(Boolean)
    .sort((a, b) => b.length - a.length)
    .map(pattern);
  return patterns.length > 0 ? new RegExp(`(${patterns.join("|")})`, "iu") : null;
}

/** The text as a list of strings and <mark> elements. */
export function marked(text, words) {
  const parts = anyOf(words) ? text.split(anyOf(words)) : [text];
  return parts.map((part, index) => (index % 2 === 1 ? el("mark", {}, part) : part));
}

/** So many characters of a longer text: its start, or the part with the first of the words. */
export function aroundMatch(text, words, length) {
  const found = anyOf(words) ? text.search(anyOf(words)) : 0;
  const start = found < length * 0.75 ? 0 : found - Math.round(length / 3);
  const part = text.slice(start, start + length).toWellFormed();
  return `${start > 0 ? "…" : ""}${part}${start + length < text.length ? "…" : ""}`;
}
