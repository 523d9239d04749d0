// How this browser likes to look at the data. Kept across reloads, and never sent to the service.

import { setPressed } from "./dom.js";

const storageKey = "ringstream.view";
const listeners = [];

function stored() {
  try {
    return JSON.parse(localStorage.getItem(storageKey));
  } catch {
    return null;
  }
}

export const preferences = {
  pattern: "radial",
  cake: "cake",
  scan: "",
  format: "",
  calibrant: "",
  theme: "",
  colours: "ember",
  patternLog: false,
  positionLog: false,
  waterfallLog: true,
  cakeLog: true,
  scanLog: false,
  detectorLog: true,
  mask: true,
  spots: true,
  // Pairs of a trend and whether it is shown, the latest choice first.
  trends: [],
  ...stored(),
};

export function onPreference(listener) {
  listeners.push(listener);
}

export function prefer(name, value) {
  preferences[name] = value;
  try {
    localStorage.setItem(storageKey, JSON.stringify(preferences));
  } catch {
    // Without storage the choice lasts until the page is closed.
  }
  for (const listener of listeners) listener();
}

export function bindToggle(button, name) {
  setPressed(button, preferences[name]);
  button.onclick = () => {
    prefer(name, !preferences[name]);
    setPressed(button, preferences[name]);
  };
}
