// Colour maps that are perceptually even by construction: paths through Oklab along which lightness rises linearly.
// And the colours of the theme.

import { onPreference, preferences } from "./preferences.js";

// Lightness at both ends, then chroma and hue in degrees at equal steps.
const paths = {
  ember: { from: 0.13, to: 0.98, chroma: [0.04, 0.15, 0.19, 0.19, 0.16, 0.07], hue: [285, 303, 345, 395, 433, 465] },
  ocean: { from: 0.2, to: 0.95, chroma: [0.09, 0.12, 0.1, 0.12, 0.17, 0.17], hue: [300, 270, 230, 185, 145, 105] },
  grey: { from: 0.13, to: 0.99, chroma: [0, 0], hue: [0, 0] },
};

function along(stops, share) {
  const position = share * (stops.length - 1);
  const index = Math.min(Math.floor(position), stops.length - 2);
  return stops[index] + (position - index) * (stops[index + 1] - stops[index]);
}

function linearRgb(lightness, chroma, hue) {
  const a = chroma * Math.cos((hue * Math.PI) / 180);
  const b = chroma * Math.sin((hue * Math.PI) / 180);
  const long = (lightness + 0.3963377774 * a + 0.2158037573 * b) ** 3;
  const medium = (lightness - 0.1055613458 * a - 0.0638541728 * b) ** 3;
  const short = (lightness - 0.0894841775 * a - 1.291485548 * b) ** 3;
  return [
    4.0767416621 * long - 3.3077115913 * medium + 0.2309699292 * short,
    -1.2684380046 * long + 2.6097574011 * medium - 0.3413193965 * short,
    -0.0041960863 * long - 0.7034186147 * medium + 1.707614701 * short,
  ];
}

/** Gives up chroma, never lightness, to stay within what a screen can show. */
function shownRgb(lightness, chroma, hue) {
  let rgb = linearRgb(lightness, chroma, hue);
  for (let less = chroma; less > 0 && rgb.some((part) => part < 0 || part > 1); less -= 0.001) {
    rgb = linearRgb(lightness, less, hue);
  }
  return rgb.map((part) => 255 * (part <= 0.0031308 ? 12.92 * part : 1.055 * part ** (1 / 2.4) - 0.055));
}

function tabulate({ from, to, chroma, hue }) {
  const bytes = new Uint8ClampedArray(256 * 4);
  for (let index = 0; index < 256; index++) {
    const share = index / 255;
    bytes.set([...shownRgb(along([from, to], share), along(chroma, share), along(hue, share)), 255], 4 * index);
  }
  return new Uint32Array(bytes.buffer);
}

const tables = new Map(Object.entries(paths).map(([name, path]) => [name, tabulate(path)]));

export const colourMapNames = [...tables.keys()];

/** 256 pixels as an ImageData holds them. */
export function colourMap(name) {
  return tables.get(name) ?? tables.get("ember");
}

const lightSystem = matchMedia("(prefers-color-scheme: light)");
const themeListeners = [];
const drawnColours = "panel line grid text muted accent reference calibrant peak good warn bad empty hatch".split(" ");

/** The style sheet's colours, for drawing. They change with the theme. `curves` tell several curves apart. */
export const palette = {};

export function onTheme(listener) {
  themeListeners.push(listener);
}

/** That of the system, until the user chooses. */
export function theme() {
  return preferences.theme || (lightSystem.matches ? "light" : "dark");
}

function applyTheme() {
  const root = document.documentElement;
  if (root.dataset.theme === theme()) return;
  root.dataset.theme = theme();
  const style = getComputedStyle(root);
  for (const name of drawnColours) palette[name] = style.getPropertyValue(`--${name}`).trim();
  palette.curves = style.getPropertyValue("--curves").trim().split(/\s+/);
  for (const listener of themeListeners) listener();
}

lightSystem.onchange = applyTheme;
onPreference(applyTheme);
applyTheme();
