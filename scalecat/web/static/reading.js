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

/** The text as a list of strings and <mark> elements. */
export function marked(text, words) {
  const patterns = words
    .filter(Boolean)
    .sort((a, b) => b.length - a.length)
    .map(pattern);
  if (patterns.length === 0) return [text];
  const parts = text.split(new RegExp(`(${patterns.join("|")})`, "iu"));
  return parts.map((part, index) => (index % 2 === 1 ? el("mark", {}, part) : part));
}
