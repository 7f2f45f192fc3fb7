// Brings each chart of templates/chart.html to life: fetching, zooming, and its tools and keys.
//
// Its source is asked for about `points` points, from `start` to `end` when zoomed, and answers
//   {series: [{name, x, y, low?, high?, link?, dashed?, slot?}], settled}
// x ascends. In y, null is a gap, and "NaN", "Infinity" and "-Infinity" are marked at the edge.
// `low` and `high` bound what a thinned point stands for. `slot`, from 0, fixes a colour.
// `settled` ends the refreshing.

import { fetchJson, untilVisible } from "../ui.js";
import { Legend } from "./legend.js";
import { Plot } from "./plot.js";
import { readSeries } from "./series.js";

// A slow source is asked less often, but one slow answer must not freeze a chart for minutes.
const REST_FACTOR = 10;
const LONGEST_REST_MS = 15_000;

class Chart {
  series = [];
  #fetches = 0;

  constructor(figure) {
    this.figure = figure;
    this.options = JSON.parse(figure.dataset.options);
    this.view = readView(figure.id);
    this.plot = new Plot(this.#part(".chart-plot"), this.options, {
      onZoom: (range) => this.#zoomTogether(range),
      onCursor: (x) => this.legend.read((this.cursor = x), this.plot.range),
    });
    this.legend = new Legend(figure, this.options, {
      onToggle: (series) => {
        series.isHidden = !series.isHidden;
        this.draw();
      },
      onEmphasis: (series) => this.plot.emphasise(series),
    });
    this.#listen();
    this.load();
  }

  async load() {
    clearTimeout(this.timer);
    const [turn, started] = [++this.#fetches, performance.now()];
    const answer = await fetchJson(this.#address()).catch((error) => error);
    if (turn !== this.#fetches) return;
    const took = performance.now() - started;
    if (answer instanceof Error) {
      this.#part("[data-when=error] span").textContent = answer.message;
      this.figure.dataset.state = "error";
    } else {
      this.series = readSeries(answer.series, this.series);
      const hasPoints = this.series.some(({ y }) => y.some((value) => value !== null));
      this.figure.dataset.state = hasPoints ? "ready" : "empty";
      if (!hasPoints) this.series = [];
      this.draw();
    }
    this.figure.ariaBusy = false;
    if (this.options.refresh && !answer.settled) {
      this.#loadLater(Math.max(this.options.refresh * 1000, Math.min(took * REST_FACTOR, LONGEST_REST_MS)));
    }
  }

  draw() {
    this.#part("[name=reset]").hidden = !this.view.zoom;
    this.legend.show(this.series);
    if (!this.series.length) return;
    this.plot.draw(this.series, this.view);
    this.legend.read(this.cursor, this.plot.range);
  }

  zoom(range) {
    // What is here already is stretched at once, and finer points follow.
    this.#change({ zoom: range });
    this.figure.ariaBusy = true;
    this.load();
  }

  #loadLater(milliseconds) {
    this.timer = setTimeout(async () => {
      await untilVisible();
      const { top, bottom } = this.figure.getBoundingClientRect();
      if (bottom > 0 && top < innerHeight) this.load();
      else if (this.figure.isConnected) this.#loadLater(500);
    }, milliseconds);
  }

  #address() {
    const address = new URL(this.figure.dataset.source, location.href);
    const points = Math.min(Math.max(Math.round(this.plot.size.width / 2), 100), 1000);
    const [start, end] = this.view.zoom ?? [];
    for (const [name, value] of Object.entries({ points, start, end })) {
      if (value !== undefined) address.searchParams.set(name, value);
    }
    return address;
  }

  #change(view) {
    Object.assign(this.view, view);
    keepView(this.figure.id, this.view);
    this.draw();
  }

  #zoomTogether(range) {
    if (range && range[1] - range[0] < 1) return;
    const { sync } = this.options;
    const linked = charts.filter((chart) => chart === this || (sync && chart.options.sync === sync));
    for (const chart of linked) chart.zoom(range);
  }

  #listen() {
    this.#part("[name=reset]").addEventListener("click", () => {
      this.#zoomTogether(null);
      this.plot.box.focus();
    });
    this.#part("[name=retry]").addEventListener("click", () => this.load());
    const [log, smooth] = [this.#part("[name=log]"), this.#part("[name=smooth]")];
    if (log) {
      [log.checked, smooth.value] = [this.view.log, this.view.smooth];
      log.addEventListener("change", () => this.#change({ log: log.checked }));
      smooth.addEventListener("input", () => this.#change({ smooth: smooth.valueAsNumber }));
    }
    this.plot.box.addEventListener("keydown", (event) => this.#press(event));
    this.plot.box.addEventListener("blur", () => this.plot.pointAt(undefined));
    document.addEventListener("themechange", () => this.draw());
    new MutationObserver(() => this.zoom(null)).observe(this.figure, { attributeFilter: ["data-source"] });
  }

  #press(event) {
    if (!this.series.length || event.ctrlKey || event.metaKey || event.altKey) return;
    const { stops, range } = this.plot;
    const distances = stops.map((x) => Math.abs(x - (this.cursor ?? range[1])));
    const here = distances.indexOf(Math.min(...distances));
    const stride = this.cursor === undefined ? 0 : event.shiftKey ? 10 : 1;
    const goTo = (index) => {
      this.plot.pointAt(stops[Math.min(Math.max(index, 0), stops.length - 1)]);
      this.legend.speak();
    };
    const centre = this.cursor ?? (range[0] + range[1]) / 2;
    const stretch = (factor) => this.#zoomTogether(range.map((end) => centre + (end - centre) * factor));
    const action = {
      ArrowLeft: () => goTo(here - stride),
      ArrowRight: () => goTo(here + stride),
      Home: () => goTo(0),
      End: () => goTo(Infinity),
      "+": () => stretch(0.5),
      "=": () => stretch(0.5),
      "-": () => this.view.zoom && stretch(2),
      0: () => this.#zoomTogether(null),
    }[event.key];
    if (!action) return;
    event.preventDefault();
    action();
  }

  #part(selector) {
    return this.figure.querySelector(selector);
  }
}

function readView(id) {
  const query = new URLSearchParams(id ? location.search : "");
  const [start, end] = (query.get(`${id}-zoom`) ?? "").split("_").map(Number);
  const smooth = Number(query.get(`${id}-smooth`));
  return {
    zoom: Number.isFinite(end - start) && end - start >= 1 ? [start, end] : null,
    log: query.has(`${id}-log`),
    smooth: smooth > 0 && smooth < 1 ? smooth : 0,
  };
}

function keepView(id, { zoom, log, smooth }) {
  if (!id) return;
  const address = new URL(location.href);
  const range = zoom && `${Math.floor(zoom[0])}_${Math.ceil(zoom[1])}`;
  for (const [name, value] of Object.entries({ zoom: range, log, smooth })) {
    if (value) address.searchParams.set(`${id}-${name}`, value);
    else address.searchParams.delete(`${id}-${name}`);
  }
  history.replaceState(null, "", address);
}

const charts = [...document.querySelectorAll("figure.chart[data-options]")].map((figure) => new Chart(figure));
