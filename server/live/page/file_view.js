// What the status bar has for a saved file: its name, and the choice of its detector, entry and series. The address
// holds that choice, so that each can have a window of its own.

import { element, setOptions, setText } from "./dom.js";
import { count } from "./format.js";
import { setNotices } from "./notices.js";

const name = element("b");
const figure = element("div", { className: "figure", id: "file-name", hidden: true });
figure.append(element("small", {}, "File"), name);
document.getElementById("state").after(figure);

/** Choosing one gives up the choices that lie within it. */
function chooser(key, label, ...within) {
  const select = element("select", { id: `file-${key}`, ariaLabel: label, hidden: true });
  select.onchange = () => {
    const query = new URLSearchParams(location.search);
    for (const old of [key, ...within]) query.delete(old);
    if (select.value) query.set(key, select.value);
    // A series is one of this entry's, also when the file gets a later entry.
    if (key === "series" && select.value) query.set("entry", select.dataset.entry);
    location.search = query;
  };
  return select;
}

const detector = chooser("detector", "Detector of the file", "entry", "series");
const entry = chooser("entry", "Entry of the file", "series");
const series = chooser("series", "Series of the entry");
document.getElementById("shown").after(detector, entry, series);

const places = (length) => Array.from({ length }, (_, index) => String(index + 1));

/** `file` is the overview's. Hides what only a service has. */
export function showsFile(file) {
  if (Boolean(file) === document.body.classList.contains("file")) return;
  document.body.classList.toggle("file", Boolean(file));
  document.getElementById("detector").hidden = Boolean(file);
  for (const own of [figure, detector, entry, series]) own.hidden ||= !file;
}

/** Names the series that are shown together; null if there is only one. */
export function jointSeriesLabel() {
  return series.hidden || series.value ? null : `Rows of ${count(series.length - 1)} series`;
}

function showChoices({ detector_names: detectors, entries, series: numbers, shown, state }) {
  setOptions(detector, detectors, shown.detector, (one) => (one ? `Detector ${one}` : "Merged"));
  detector.hidden = detectors.length < 2;

  const isOpen = state !== "saved";
  const follows = isOpen && !new URLSearchParams(location.search).get("entry");
  const entryLabel = (place) => (place ? `Entry ${place}` : "Newest entry");
  setOptions(entry, [...(isOpen ? [""] : []), ...places(entries)], follows ? "" : String(shown.entry), entryLabel);
  entry.hidden = entries < 2;

  const seriesLabel = (place) => (place ? `Series ${numbers[place - 1]}` : "All series");
  if (series.dataset.entry !== String(shown.entry)) series.replaceChildren();
  series.dataset.entry = shown.entry;
  setOptions(series, ["", ...places(numbers.length)], String(shown.series || ""), seriesLabel);
  series.hidden = numbers.length < 2;
}

function remarksOn({ state, read, entries, shown }) {
  const percent = count(Math.floor(100 * read));
  return [
    read !== null &&
    ["news", `The waterfall and the trends show only an even sample of the frames until all are read: ${percent} %`],
    state === "unclosed" &&
    ["warning", "The file is not closed: its writer waits for frames, or has ended before it could close it"],
    entries > 1 && !new URLSearchParams(location.search).get("entry") &&
    ["news", `This is entry ${shown.entry} of ${entries}: the file has one for each set of settings`],
  ].filter(Boolean);
}

/** `status` is /api/status of `ringstream view`. */
export function showFile(status) {
  showsFile(status.file);
  figure.hidden = false;
  setText(name, status.file);
  figure.title = status.file;
  showChoices(status);
  setNotices("status", [...status.troubles.map((text) => ["error", text]), ...remarksOn(status)]);
}
