// An axis of parallel coordinates: where a value lies on it, from 0 to 1, and what a place means.

import { extent, formatNumber, linearScale, logScale } from "../chart/scales.js";

const MOST_LABELS = 12;

// `type` is a hyperparameter's, or "metric". A categorical value is its position among `labels`.
export function makeAxis({ name, type, labels }, values) {
  if (labels) return { name, labels, ...categorical(labels) };
  let [low, high] = extent(values);
  if (low > high) [low, high] = [0, 1];
  const isLog = low > 0 && (type === "log" || (type === "metric" && high / low > 100));
  const scale = isLog ? logScale(low, high) : linearScale(low, high, { whole: type === "int" });
  // What is not finite gets a place of its own, above the numbers.
  const room = values.every(Number.isFinite) ? 1 : 0.9;
  const place = (value) => (Number.isFinite(value) ? scale.place(value) * room : 1);
  const [toLine, fromLine] = isLog ? [Math.log, Math.exp] : [Number, Number];
  const [one, other] = low < high ? [low, high] : [low, 2 * low || 1];
  const slope = (toLine(other) - toLine(one)) / (place(other) - place(one));
  return {
    name,
    place,
    ticks: room < 1 ? [...scale.ticks, NaN] : scale.ticks,
    format: (value) => formatNumber(value),
    between: (...ends) => ends.map((end) => Number(fromLine(toLine(one) + (end - place(one)) * slope).toPrecision(4))),
    span: (range) => range.map((end) => (end === Infinity ? room : end === -Infinity ? 0 : place(end) || 0)),
  };
}

function categorical(labels) {
  const count = labels.length;
  const stride = Math.ceil(count / MOST_LABELS);
  const position = (place) => Math.min(Math.floor(place * count), count - 1);
  return {
    place: (value) => (value + 0.5) / count,
    ticks: [...labels.keys()].filter((index) => index % stride === 0),
    format: (value) => labels[value],
    between: (...ends) => ends.map(position),
    span: ([first, last]) => [first / count, (last + 1) / count],
  };
}
