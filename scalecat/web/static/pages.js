// A long list, a page at a time. The address holds the place, so a reload finds it again.

import { button, el, failure, fill, note, number } from "./dom.js";
import { outbox, whenSaved } from "./outbox.js";

export const PAGE = 25;
export const ticksOfList = new Map(); // the ticked rows of the list on the screen, on whichever page, by id

/** Put the parameters that have a value into the address, without a new step in the browser's history. */
export function remember(view, parameters) {
  const query = String(new URLSearchParams(Object.entries(parameters).filter(([, value]) => value)));
  const hash = query ? `#${view}?${query}` : `#${view}`;
  history.replaceState(hash === location.hash ? history.state : null, "", hash);
}

addEventListener("scrollend", () => history.replaceState({ scroll: scrollY }, ""));

/**
 * Returns a function that shows the page at an offset in `node`. `fetchPage(offset)` gives {total, items}, and
 * `draw(items, total)` their elements. `stays(item)` is false for an item that has left the list since it was shown.
 */
export function pages(node, { fetchPage, draw, stays = () => true, titles = ["Newer", "Older"] }) {
  let latest = 0;
  ticksOfList.clear();

  function page(offset, { total, items }) {
    if (total === 0) return draw(items, total);
    const turn = (title, to, disabled) => {
      const go = () => load(to()).then(() => node.focus({ preventScroll: true }));
      return button(title, go, { disabled });
    };
    const bar = () => {
      const range = note(`${number(offset + 1)} to ${number(offset + items.length)} of ${number(total)}`);
      const back = turn(titles[0], () => Math.max(offset - PAGE, 0), offset === 0);
      const on = turn(titles[1], () => offset + items.filter(stays).length, offset + items.length >= total);
      return el("div", { class: "bar pages" }, range, items.length < total && [back, on]);
    };
    return [bar(), draw(items, total)];
  }

  async function load(offset) {
    const turn = ++latest;
    let content;
    try {
      if (!outbox.error) await whenSaved();
      const found = await fetchPage(offset);
      if (offset > 0 && offset >= found.total) return load(Math.max(found.total - PAGE, 0));
      content = page(offset, found);
    } catch (error) {
      content = failure("The list could not be fetched", error.message, () => load(offset));
    }
    if (turn !== latest) return;
    const scroll = history.state?.scroll ?? 0;
    fill(node, content);
    if (node.isConnected) scrollTo(0, scroll);
  }

  return load;
}
