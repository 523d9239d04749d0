// Builds and updates elements. Strings only ever become text nodes, never markup.

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function button(text, onclick, properties = {}) {
  return element("button", { type: "button", onclick, ...properties }, text);
}

/** Leaves an unchanged element alone, which spares the browser a layout. */
export function setText(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

export function setPressed(target, pressed) {
  target.setAttribute("aria-pressed", String(pressed));
}

/** Keeps the present options if they are the same, so that an open list stays open. */
export function setOptions(select, values, chosen, label = (value) => value) {
  const same = select.length === values.length && values.every((value, index) => select[index].value === value);
  if (!same) select.replaceChildren(...values.map((value) => element("option", { value }, label(value))));
  if (select.value !== chosen) select.value = chosen;
}
