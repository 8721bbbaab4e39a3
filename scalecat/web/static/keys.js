// What a key does. Letters and digits are only ever typed into a field, and commands are on the other keys.

const EDITING = ["ArrowLeft", "ArrowRight", "Shift+ArrowLeft", "Shift+ArrowRight", "Ctrl+Z", "?"];
const MOVING = ["ArrowUp", "ArrowDown", "PageUp", "PageDown"];

/** Whether the focus is in a field that holds text. The keys for editing then belong to that field. */
export const isTyping = () => document.activeElement.matches("input:not([type=checkbox], :placeholder-shown)");

/** The name by which commands are listed, or null for a shortcut of the browser. */
function nameOf({ key, code, ctrlKey, metaKey, altKey, shiftKey }) {
  // Windows reports AltGr as Ctrl with Alt.
  if (metaKey || (ctrlKey && !altKey)) {
    // On a layout without Latin letters, the place of the key counts.
    const isZ = /^[ -~]$/.test(key) ? key.toLowerCase() === "z" : code === "KeyZ";
    return isZ && !shiftKey ? "Ctrl+Z" : null;
  }
  if (!key.startsWith("Arrow")) return key;
  if (altKey) return null;
  return shiftKey ? `Shift+${key}` : key;
}

/** Handle a keydown. `commands` has the functions by the names of their keys, and `field` takes what is typed. */
export function press(event, commands, field) {
  const { target, key, repeat } = event;
  // Safari sends the Enter that ends a composition after its end, and only the key code tells.
  if (event.defaultPrevented || event.isComposing || event.keyCode === 229 || !key) return;
  const name = nameOf(event);
  if (name === "Enter" && repeat) return event.preventDefault(); // It would also press a button again and again.
  if (name === null || (name === "Enter" && target.matches("a, button, summary"))) return;
  if (target.matches("select") && (name === "Enter" || MOVING.includes(name))) return;
  if (EDITING.includes(name) && isTyping()) return;
  if (commands[name]) {
    event.preventDefault();
    if (!repeat || MOVING.includes(name)) commands[name](); // A key that is held down must not pass documents unread.
  } else if (/^(\S|Dead)$/u.test(name) && !target.matches("input:not([type=checkbox])")) {
    field?.focus(); // The character lands there.
  }
}
