// Single-key shortcuts.

/** The shortcut that a key press stands for, or null if the press belongs to a field, a button or the browser. */
export function shortcut(event) {
  const { target, key, code } = event;
  if (event.defaultPrevented || event.isComposing || event.ctrlKey || event.metaKey || event.altKey) return null;
  if (event.repeat) return null; // A key that is held down must not label documents unread.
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

/** Run the action that `actions` has for this key press, if any. */
export function dispatch(event, actions) {
  const action = actions[shortcut(event)];
  if (!action) return;
  event.preventDefault();
  action();
}
