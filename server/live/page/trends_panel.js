// Small charts of the scalars: peaks, regions, statistics and beamline values.

import { element } from "./dom.js";
import { count } from "./format.js";
import { Panel } from "./panel.js";
import { Zoom } from "./plot.js";
import { prefer, preferences } from "./preferences.js";
import { TrendChart } from "./trend_chart.js";

const usualCharts = 3;
const mostCharts = 6;
const leastChartWidthInEm = 15;
// What is worth a place before anyone has chosen.
const telling = /^((peak 1 )?(centre|area|width)|(peak 1 )?e(11|22|12)|a|scale|rg|total|count|value_.*|.* sum)$/;
// Reductions with one of these keys were asked for as answers, so each has a place before the beamline values.
const answerKeys = ["fit", "strain", "lattice", "space_group", "guinier", "spots"];
// The shown pattern has this one, so that there is a trend before any scalar has been asked for.
const meanIntensity = "mean intensity";

/** A beamline value that only counts frames, or has stayed the same, says nothing as a curve. */
function isDull({ isValue, title, read }) {
  if (!isValue) return false;
  if (/^(file_number|file_frame|timestamp|uniqueId|timeStamp|dataTimeStamp)$/.test(title)) return true;
  const data = read();
  if (!(data?.history.rows > 1)) return false;
  const first = data.at(0, 0);
  for (let row = 0; row < data.history.rows; row++) {
    if (data.at(row, 0) < first || data.at(row, 2) > first) return false;
  }
  return Number.isFinite(first);
}

/** Shows or hides trends, by their keys. */
export function chooseTrends(keys, shown) {
  const others = preferences.trends.filter(([key]) => !keys.includes(key));
  prefer("trends", [...keys.map((key) => [key, shown]), ...others].slice(0, 200));
}

function scalarTrend(model, reduction, { name, unit }) {
  const topic = `trends/${reduction.name}`;
  const isValue = name.startsWith("value_");
  const read = () => {
    const history = model.get(topic);
    const column = history?.names.indexOf(name) ?? -1;
    return column < 0 ? null : { history, at: (row, part) => history.values[row * history.width + 3 * column + part] };
  };
  const title = isValue ? name.slice("value_".length) : `${reduction.name} · ${name.replaceAll("_", " ")}`;
  const ofPeak = !isValue && ("peak" in reduction.settings || "fit" in reduction.settings);
  return { key: `${reduction.name}/${name}`, title, topic, unit, read, isValue, ofPeak, usual: telling.test(name) };
}

export class TrendsPanel extends Panel {
  #all = [];
  #charts = [];
  #layout = "";
  /** How many charts have room side by side. */
  #fitting = usualCharts;
  #frameZoom = new Zoom();

  constructor(model) {
    super("trends", model);
    new ResizeObserver(([{ contentRect: { width } }]) => {
      const em = parseFloat(getComputedStyle(this.section).fontSize);
      if (width > 0) this.#fitting = Math.max(1, Math.floor(width / (leastChartWidthInEm * em)));
      this.refresh();
    }).observe(this.section);
    const chooser = this.section.querySelector("details");
    addEventListener("pointerdown", ({ target }) => {
      if (!chooser.contains(target)) chooser.open = false;
    });
  }

  get topics() {
    return this.#charts.map(({ trend }) => trend.topic);
  }

  refresh() {
    const { overview, patternName } = this.model;
    const layout = JSON.stringify([
      overview.reductions,
      this.#all.map(isDull),
      patternName,
      preferences.trends,
      Math.min(this.#fitting, usualCharts),
    ]);
    if (layout !== this.#layout) this.#arrange();
    this.#layout = layout;
    const histories = this.#charts.flatMap(({ trend }) => trend.read()?.history ?? []);
    const stride = Math.max(1, ...histories.map((history) => history.stride));
    const age = histories.map((history) => this.model.ageOf(history)).find(Boolean) ?? "";
    this.setCaption(stride > 1 ? `${age}a point for every ${count(stride)} frames` : age.replace(/ · $/, ""));
    for (const chart of this.#charts) chart.refresh();
  }

  #arrange() {
    const { model } = this;
    const { reductions } = model.overview;
    const ofEach = reductions.map((one) => one.trends.map((trend) => scalarTrend(model, one, trend)));
    const all = ofEach.flat();
    this.#all = all;
    const choices = new Map(preferences.trends);
    const chosen = preferences.trends.flatMap(([key, on]) => all.filter((trend) => on && trend.key === key));
    const ofPattern = all.filter((trend) => trend.key === `${model.patternName}/${meanIntensity}`);
    const usual = [...all.filter((trend) => trend.usual), ...ofPattern].filter((trend) => !choices.has(trend.key))
      .sort((one, other) => isDull(one) - isDull(other));
    const answers = ofEach
      .filter((_, index) => answerKeys.some((key) => key in reductions[index].settings))
      .flatMap((trends) => trends.find((trend) => trend.usual && !trend.isValue) ?? [])
      .filter((trend) => !choices.has(trend.key));
    const room = Math.min(mostCharts, Math.max(Math.min(this.#fitting, usualCharts), chosen.length + answers.length));
    const picked = [...new Set([...chosen, ...answers, ...usual])].slice(0, room);
    const shown = all.filter((trend) => picked.includes(trend));

    for (const chart of this.#charts) chart.plot.dispose();
    this.#charts = shown.map((trend) => new TrendChart(trend, this.#frameZoom, model));
    this.section.querySelector(".charts").replaceChildren(...this.#charts.map((chart) => chart.element));
    const entry = (trend) => {
      // Those on show count as chosen from now on, so that one more does not push one out.
      const onchange = ({ target }) => {
        chooseTrends(shown.map(({ key }) => key), true);
        chooseTrends([trend.key], target.checked);
      };
      const box = element("input", { type: "checkbox", checked: shown.includes(trend), onchange });
      return element("label", {}, box, trend.title);
    };
    this.section.querySelector(".menu").replaceChildren(...all.map(entry));
    this.section.querySelector("details").hidden = all.length === 0;
  }
}
