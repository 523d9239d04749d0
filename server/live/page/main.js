// Joins the feed, the panels and the controls.

import { Answers } from "./answers.js";
import { read } from "./api.js";
import { CakePanel } from "./cake_panel.js";
import { onTheme, theme } from "./colours.js";
import { DetectorPanel } from "./detector_panel.js";
import { setOptions } from "./dom.js";
import { downloadCurve, formatLabel, formatsFor } from "./download.js";
import { connectFeed } from "./feed.js";
import { InForce } from "./in_force.js";
import { MaskEditor } from "./mask_editor.js";
import { Model } from "./model.js";
import { PatternPanel } from "./pattern_panel.js";
import { Zoom } from "./plot.js";
import { linkPointing } from "./pointing.js";
import { onPreference, prefer, preferences } from "./preferences.js";
import { ResultsPanel } from "./results_panel.js";
import { ScanPanel } from "./scan_panel.js";
import { Settings } from "./settings.js";
import { addSetupButton } from "./setup.js";
import { showProgress, showStatus } from "./status_bar.js";
import { TrendsPanel } from "./trends_panel.js";
import { WaterfallPanel } from "./waterfall_panel.js";

const statusMilliseconds = 500;

const model = new Model();
const settings = new Settings(model);
const positionZoom = new Zoom();
const pattern = new PatternPanel(model, positionZoom);
const detector = new DetectorPanel(model);
const cake = new CakePanel(model);
const inForce = new InForce(model, refresh);
const answers = new Answers(model, pattern, inForce);
const panels = [
  pattern,
  answers,
  new WaterfallPanel(model, positionZoom),
  detector,
  new MaskEditor(detector, pattern),
  cake,
  new ScanPanel(model, inForce),
  new ResultsPanel(model, answers),
  new TrendsPanel(model),
];
const [download, format] = ["download", "format"].map((id) => document.getElementById(id));
let linked = false;

function refresh(changed = ["overview"]) {
  for (const panel of panels) {
    if (changed.includes("overview") || panel.topics.some((topic) => changed.includes(topic))) panel.refresh();
  }
  const { curve } = pattern;
  const formats = curve ? formatsFor(curve) : [];
  setOptions(format, formats, formats.includes(preferences.format) ? preferences.format : formats[0], formatLabel);
  format.hidden = !curve;
  download.disabled = !curve?.y.some(Number.isFinite);
}

/** A page that is paused or out of sight costs the service no pictures. */
function topics() {
  if (document.hidden) return ["overview"];
  const fed = panels.filter((panel) => panel !== detector || !model.overview.file);
  return [...new Set(["overview", ...model.toAskFor(fed.flatMap((panel) => panel.topics))])];
}

/** The address says which part of a saved file is shown. */
const readStatus = () => read(`api/status${location.search}`);

async function watchStatus() {
  const status = await readStatus().catch(() => null);
  showStatus(linked ? status : null);
  await inForce.follow(status?.file ? null : status);
  await settings.follow();
  setTimeout(watchStatus, statusMilliseconds);
}

linkPointing({ detector, pattern, cake });
addSetupButton();
model.onChange = refresh;
format.onchange = () => prefer("format", format.value);
download.onclick = () => downloadCurve(pattern.curve, format.value);
document.getElementById("theme").onclick = () => prefer("theme", theme() === "dark" ? "light" : "dark");
onPreference(refresh);
onTheme(refresh);
refresh();

connectFeed({
  topics,
  onUpdate(messages) {
    refresh(model.apply(messages));
    showProgress(model.live, model.progress);
  },
  onLink(open) {
    const first = open && !linked;
    linked = open;
    if (first) readStatus().then(showStatus, () => null);
    if (!open) showStatus(null);
  },
});
setTimeout(watchStatus, statusMilliseconds);
