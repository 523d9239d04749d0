// The service's state at a glance.

import { showDetectors, troublesOfDetectors } from "./detectors.js";
import { setText } from "./dom.js";
import { jointSeriesLabel, showFile, showsFile } from "./file_view.js";
import { count, frequency } from "./format.js";
import { setNotices } from "./notices.js";

const stateNames = {
  waiting: "Waiting",
  running: "Running",
  behind: "Falling behind",
  "no-source": "No detector",
  offline: "Reconnecting",
  saved: "Saved file",
  growing: "Being written",
  unclosed: "Not closed",
};

function setFigure(id, value, label = null, alarm = false) {
  const figure = document.getElementById(id);
  setText(figure.querySelector("b"), value);
  if (label) setText(figure.querySelector("small"), label);
  figure.classList.toggle("alarm", alarm);
}

function showState(state, file = null) {
  const badge = document.getElementById("state");
  const name = stateNames[state] ?? state;
  const title = `${file ?? name} · Ringstream`;
  if (badge.dataset.state === state && document.title === title) return;
  badge.dataset.state = state;
  setText(badge, name);
  document.title = title;
  document.body.classList.toggle("offline", state === "offline");
}

/** `losses` are pairs of a cause and its frames. */
function showCounts(reduced, losses) {
  const parts = losses.map(([cause, frames]) => (losses.length > 1 ? `${count(frames)} ${cause}` : cause));
  const lost = losses.reduce((sum, [, frames]) => sum + frames, 0);
  setFigure("reduced", count(reduced));
  setFigure("lost", count(lost), lost > 0 ? `Lost: ${parts.join(", ")}` : "Lost", lost > 0);
}

/** The service's advice names flags, where the page has controls. */
function withPageAdvice(text) {
  return text
    .replace(/pass a PONI file( that has one)? with --poni/, "use Calibrate, or upload a PONI file$1 in Settings")
    .replace("set --polarization", "set Polarization in Settings");
}

const capitalized = (text) => text.charAt(0).toUpperCase() + text.slice(1);
const lacksCalibration = (reason) => reason.includes("no calibration: ");

function troublesOf(status) {
  const { last_end: end, plan_error: refusal } = status;
  return [
    status.engine_error && `Reducing on the CPU, because ${status.engine_error}`,
    status.source_left && `The service has ${status.source_left}`,
    status.source_shared && !status.source_left && "Another consumer takes frames from this source",
    refusal &&
    (lacksCalibration(refusal) ? capitalized(refusal) : `Frames cannot be reduced with these settings: ${refusal}`),
    // Once there is a calibration, the count of lost frames tells enough of the series that had none.
    end?.error && end.error !== refusal && !lacksCalibration(end.error) && `Series ${end.series}: ${end.error}`,
    end?.uncorrected > 0 &&
    `Series ${end.series}: ${count(end.uncorrected)} frames are NaN for want of an operator's correction`,
    end?.file_error && `Series ${end.series} was not saved whole: ${end.file_error}`,
    ...troublesOfDetectors(status),
  ].filter(Boolean);
}

/** `status` is /api/status, or null while the service cannot be reached. */
export function showStatus(status) {
  if (!status) {
    showState("offline");
    setFigure("rate", "–");
    return;
  }
  if (status.file) {
    showState(status.state, status.file);
    showCounts(status.reduced, Object.entries(status.losses));
    showFile(status);
    return;
  }
  showState(status.state === "waiting" && status.links_connected === 0 ? "no-source" : status.state);
  const losses = ["dropped", "rejected", "missing"].map((cause) => [cause, status[cause]]);
  showCounts(status.reduced, losses.filter(([, frames]) => frames > 0));
  showDetectors(status);
  setFigure("device", status.device, null, Boolean(status.engine_error));
  setNotices("status", troublesOf(status).map((text) => ["error", withPageAdvice(text)]));
}

export function showProgress({ file, series, warnings, doubts, doubted_series: doubted }, { reached, rate }) {
  showsFile(file);
  const ended = series?.ended && (series.ended === "end" ? "ended" : series.ended);
  const remark = ended || (series?.joined_late && "joined late");
  const label = series ? `Series ${series.series}${remark ? ` · ${remark}` : ""}` : "Series";
  const frames = series?.expected ? `${count(reached)} / ${count(series.expected)}` : count(reached);
  setFigure("series", series ? frames : "–", jointSeriesLabel() ?? label);
  const bar = document.querySelector("#series progress");
  bar.hidden = !series?.expected;
  if (series?.expected) bar.value = reached / series.expected;
  setFigure("rate", rate > 0 ? frequency(rate) : "–");
  setFigure("detector-name", series?.detector ?? "");
  document.getElementById("detector-name").hidden = !series?.detector;
  setNotices("doubts", Object.values(doubts).map((text) => ["error", `Series ${doubted} is in doubt: ${text}`]));
  setNotices("warnings", warnings.map((text) => ["warning", capitalized(file ? text : withPageAdvice(text))]));
}
