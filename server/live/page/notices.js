// Lines under the status bar. One that has been dismissed stays away for as long as its cause lasts.

import { button, element } from "./dom.js";

const groups = new Map();
const dismissed = new Set();
let shown = "";

/** Replaces a group's notices, each a pair of "error", "warning" or "news" and its text. */
export function setNotices(group, notices) {
  groups.set(group, notices);
  const all = [...groups.values()].flat();
  for (const text of dismissed) if (!all.some(([, other]) => other === text)) dismissed.delete(text);
  const visible = all.filter(([, text]) => !dismissed.has(text));
  if (JSON.stringify(visible) === shown) return;
  shown = JSON.stringify(visible);
  const line = ([className, text]) => {
    const dismiss = () => {
      dismissed.add(text);
      setNotices(group, groups.get(group));
    };
    return element("li", { className }, element("span", {}, text), button("Dismiss", dismiss));
  };
  document.getElementById("notices").replaceChildren(...visible.map(line));
}
