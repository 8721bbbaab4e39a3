// Single-key shortcuts, and how they are told from a word that is typed without `/` before it.

const GAP_MS = 400; // Keys that follow each other within this time may be a word.
const LONGEST_START = 3; // keys of a word that can be taken back

/** The shortcut that a key press stands for, or null if the press belongs to a field, a button or the browser. */
function shortcut(event) {
  const { target, key, code } = event;
  if (event.defaultPrevented || event.isComposing || event.ctrlKey || event.metaKey || event.altKey) return null;
  if (event.repeat || key === "Shift") return null; // A key that is held down must not label documents unread.
  if (target.matches("input:not([type=checkbox]), select")) return null;
  if (key === "Enter" && target.matches("a, button, summary")) return null;
  if (key === "/" || key === "?" || /^\d$/.test(key)) return key;
  if (/^Digit\d$/.test(code) && !event.shiftKey) return code.at(-1);
  if (code === "Slash" && !/^[a-z]$/i.test(key)) return "/";
  // On a Korean, Hebrew or Arabic layout, the place of the key counts.
  const letter = /^[a-z]$/i.test(key) ? key : code.match(/^Key([A-Z])$/)?.[1];
  if (!letter) return key;
  return event.shiftKey ? letter.toUpperCase() : letter.toLowerCase();
}

/** An action that cannot be taken back. It waits a moment, in case its key begins a word. */
export const afterPause = (action) => Object.assign(() => void action(), { waits: true });

/**
 * A listener for keydown. `actions()` gives the actions by key. One that runs at once may return a function that takes
 * it back. When keys turn out to be a word, they are taken back and go into `field()`, if there is one.
 */
export function keyboard(actions, field) {
  let start = []; // the latest keys, as {typed, takeBack}
  let pending = null;
  let isWord = false;
  let lastPress = 0;

  function runPending() {
    if (!pending) return;
    const { action, timer } = pending;
    clearTimeout(timer);
    [pending, start] = [null, []];
    action();
  }

  function beginWord() {
    clearTimeout(pending?.timer);
    for (const { takeBack } of start.toReversed()) takeBack?.();
    const input = field();
    if (input) input.value = start.map(({ typed }) => typed).join("");
    input?.focus(); // The key that is being pressed lands there too.
    [pending, start, isWord] = [null, [], !input];
  }

  return (event) => {
    const key = shortcut(event);
    if (key === null) return;
    if (event.timeStamp - lastPress > GAP_MS) {
      runPending();
      [start, isWord] = [[], false];
    }
    lastPress = event.timeStamp;
    const isLetter = /^\p{L}$/u.test(key);
    if (isWord && key.length === 1) return;
    if (isLetter && (!actions()[key] || (pending && pending.key !== key))) return beginWord();
    runPending();
    const action = actions()[key];
    if (!action) return;
    event.preventDefault();
    if (action.waits) pending = { key, action, timer: setTimeout(runPending, GAP_MS) };
    const takeBack = action.waits ? null : action();
    const mayBeginWord = action.waits || typeof takeBack === "function";
    start = mayBeginWord ? [...start, { typed: event.key, takeBack }].slice(-LONGEST_START) : [];
  };
}
