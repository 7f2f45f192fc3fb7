// The drawing itself. uPlot gets heights from 0 to 1, since its own scales give up on the
// numbers that a diverging loss reaches.

import uPlot from "/libraries/uplot@1.6.32/dist/uPlot.esm.js";
import { colour } from "../ui.js";
import { extent, formatNumber, formatTime, linearScale, logScale } from "./scales.js";
import { smoothed, stacked } from "./series.js";

const FONT = `12px ${getComputedStyle(document.body).fontFamily}`;
const SHORT_UNITS = ["percent", "bytes", "bytes/s", "seconds"];
const STEP_TICKS = Array.from({ length: 16 }, (_, power) => [1, 2, 5].map((n) => n * 10 ** power)).flat();
const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 4 });

export class Plot {
  // `events` has onZoom(range) and onCursor(x).
  constructor(box, options, events) {
    Object.assign(this, { box, options, events });
    new ResizeObserver(() => this.plot?.setSize(this.size)).observe(box);
  }

  get size() {
    return { width: this.box.clientWidth, height: this.box.clientHeight };
  }

  // Every x within the range that has a point.
  get stops() {
    return this.plot.data[0].filter((x) => x >= this.range[0] && x <= this.range[1]);
  }

  draw(all, { zoom, log, smooth }) {
    const shown = all.filter((series) => !series.isHidden);
    const isBars = this.options.shape === "bars";
    const tops = isBars ? stacked(shown) : shown.map(({ y }) => smoothed(y, smooth));
    this.lines = shown.map((series, index) => ({ ...series, top: tops[index] }));
    if (isBars) this.lines.reverse();
    this.isSmoothed = smooth > 0;
    this.range = zoom ?? wholeRange(all, isBars);
    this.scale = this.#chooseScale(log);

    const tables = this.lines.map(({ x, top }) => [x, top.map((value) => this.#height(value))]);
    const data = tables.length ? uPlot.join(tables) : [[]];
    const looks = JSON.stringify(this.lines.map((line) => [colour(line.colour), line.dash]));
    if (looks === this.looks) return this.plot.setData(data);
    this.looks = looks;
    this.plot?.destroy();
    this.plot = new uPlot(this.#settings(), data, this.box);
  }

  pointAt(x) {
    const left = x === undefined ? -10 : this.plot.valToPos(x, "x");
    this.plot?.setCursor({ left, top: x === undefined ? -10 : 1 });
  }

  emphasise(series) {
    const index = this.lines.findIndex((line) => line.slot === series?.slot);
    this.plot.setSeries(index < 0 ? null : index + 1, { focus: true });
  }

  #height(value) {
    const height = Number.isFinite(value) ? this.scale.place(value) : NaN;
    // A canvas drops a line whose end is very far off.
    return Number.isFinite(height) ? Math.min(Math.max(height, -100), 100) : null;
  }

  #chooseScale(isLog) {
    const [start, end] = this.range;
    const values = this.lines.flatMap(({ x, top, y, low = y, high = y }) =>
      x.flatMap((_, index) => {
        const isInSight = (x[index + 1] ?? x[index]) >= start && (x[index - 1] ?? x[index]) <= end;
        return isInSight ? [top[index], ...(this.isSmoothed ? [] : [low[index], high[index]])] : [];
      }),
    );
    let [low, high] = extent(isLog ? values.filter((value) => value > 0) : values);
    if (low > high) [low, high] = isLog ? [1, 10] : [0, 1];
    if (isLog) return logScale(low, high);
    const { zero, unit, shape } = this.options;
    if (zero || shape === "bars") low = Math.min(low, 0);
    if (unit === "percent") high = Math.max(high, 100);
    const whole = values.every((value) => value === null || Number.isInteger(value));
    return linearScale(low, high, { binary: unit.startsWith("bytes"), whole });
  }

  #settings() {
    const { x, unit, sync } = this.options;
    const axis = { font: FONT, stroke: () => colour("--muted"), ticks: { show: false } };
    const labels = () => this.scale.ticks.map((tick) => formatNumber(tick, SHORT_UNITS.includes(unit) ? unit : ""));
    const alongX =
      x === "time"
        ? { values: (_plot, ticks, _axis, _space, gap) => ticks.map((tick) => formatTime(tick, gap)) }
        : { values: (_plot, ticks) => stepLabels(ticks), incrs: STEP_TICKS };
    return {
      ...this.size,
      padding: [10, 20, 0, 0],
      legend: { show: false },
      focus: { alpha: 0.2 },
      scales: { x: { time: x === "time", range: () => this.range }, y: { range: [0, 1] } },
      axes: [
        { ...axis, ...alongX, size: 28, space: 70, grid: { show: false } },
        {
          ...axis,
          grid: { stroke: () => colour("--line"), width: 1 },
          splits: () => this.scale.ticks.map(this.scale.place),
          values: labels,
          size: () => 14 + 7.5 * Math.max(4, ...labels().map((label) => label.length)),
        },
      ],
      series: [{}, ...this.lines.map((line) => this.#looksOf(line))],
      cursor: {
        y: false,
        points: { size: 7 },
        drag: { setScale: false, dist: 6 },
        bind: { dblclick: () => () => this.events.onZoom(null) },
        ...(sync && { sync: { key: sync, filters: { pub: (type) => type === "mousemove" || type === "mouseleave" } } }),
      },
      hooks: {
        drawAxes: [() => this.#paint((line) => this.#paintSpread(line))],
        draw: [() => this.#paint((line) => this.#paintMarks(line))],
        setCursor: [(plot) => this.events.onCursor(plot.cursor.left < 0 ? undefined : plot.posToVal(plot.cursor.left, "x"))],
        setSelect: [(plot) => this.#zoomToSelection(plot)],
      },
    };
  }

  #looksOf(line) {
    const stroke = colour(line.colour);
    const looks = { stroke, width: 1.75, dash: line.dash.map((length) => length * devicePixelRatio), points: { show: false } };
    const byShape = {
      steps: { paths: uPlot.paths.stepped({ align: 1 }) },
      area: line.dashed ? {} : { fill: `color-mix(in srgb, ${stroke} 14%, transparent)` },
      bars: { paths: uPlot.paths.bars({ size: [0.7, 48] }), fill: stroke, width: 0 },
    };
    return { ...looks, ...byShape[this.options.shape] };
  }

  #zoomToSelection(plot) {
    const { left, width } = plot.select;
    plot.setSelect({ width: 0, height: 0 }, false);
    if (width) this.events.onZoom([plot.posToVal(left, "x"), plot.posToVal(left + width, "x")]);
  }

  #paint(paintLine) {
    const { ctx, bbox } = this.plot;
    const margin = 4 * devicePixelRatio;
    ctx.save();
    ctx.beginPath();
    ctx.rect(bbox.left - margin, bbox.top - margin, bbox.width + 2 * margin, bbox.height + 2 * margin);
    ctx.clip();
    ctx.setLineDash([]);
    for (const line of this.lines) {
      ctx.fillStyle = ctx.strokeStyle = colour(line.colour);
      ctx.lineWidth = devicePixelRatio;
      paintLine(line);
    }
    ctx.restore();
  }

  #pixel(x, height) {
    return [this.plot.valToPos(x, "x", true), this.plot.valToPos(height, "y", true)];
  }

  // What thinning and smoothing hide, faintly, so that no spike is lost.
  #paintSpread({ x, y, low = y, high = y }) {
    if (low === y && !this.isSmoothed) return;
    const { ctx } = this.plot;
    const edge = (values) =>
      x.flatMap((at, index) => (Number.isFinite(y[index]) ? [this.#pixel(at, this.#height(values[index]) ?? 0)] : []));
    ctx.beginPath();
    for (const corner of [...edge(high), ...edge(low).reverse()]) ctx.lineTo(...corner);
    ctx.globalAlpha = 0.16;
    ctx.fill();
    ctx.stroke();
  }

  // A dot for a point that no line reaches, and a cross at the edge for one that is not finite.
  #paintMarks({ x, top }) {
    const { ctx } = this.plot;
    const size = 3 * devicePixelRatio;
    const isDrawn = (index) => this.#height(top[index]) !== null;
    ctx.lineWidth = 1.5 * devicePixelRatio;
    top.forEach((value, index) => {
      ctx.beginPath();
      if (value !== null && !Number.isFinite(value)) {
        const [left, up] = this.#pixel(x[index], value < 0 ? 0 : 1);
        for (const slant of [size, -size]) {
          ctx.moveTo(left - size, up - slant);
          ctx.lineTo(left + size, up + slant);
        }
        ctx.stroke();
      } else if (this.options.shape !== "bars" && isDrawn(index) && !isDrawn(index - 1) && !isDrawn(index + 1)) {
        ctx.arc(...this.#pixel(x[index], this.#height(value)), size, 0, 2 * Math.PI);
        ctx.fill();
      }
    });
  }
}

function wholeRange(all, isBars) {
  const [first, last] = extent(all.flatMap(({ x }) => [x[0], x.at(-1)]));
  const bars = Math.max(...all.map(({ x }) => x.length), 2);
  const margin = first === last ? 1 : isBars * ((last - first) / (bars - 1) / 2);
  return [first - margin, last + margin];
}

function stepLabels(ticks) {
  const short = ticks.map((tick) => COMPACT.format(tick));
  const isExact = ticks.every((tick) => Number(tick.toPrecision(4)) === tick);
  return isExact && ticks.at(-1) >= 10_000 ? short : ticks.map((tick) => tick.toLocaleString("en"));
}
