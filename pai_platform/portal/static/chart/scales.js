// Scales, and the numbers written on them. A scale's `place` maps its range to 0 … 1.

const LANGUAGE = document.documentElement.lang;
const PLAIN = new Intl.NumberFormat(LANGUAGE, { maximumSignificantDigits: 4 });
const WHOLE = new Intl.NumberFormat(LANGUAGE, { maximumFractionDigits: 0 });
const SIZES = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
const TICKS = 5;

// With `binary`, ticks are round in KiB, MiB and so on. With `whole`, none is a fraction.
export function linearScale(low, high, { binary = false, whole = false } = {}) {
  if (high - low <= Math.abs(high) * 1e-12) {
    const margin = Math.abs(high) / 10 || 1;
    [low, high] = [low && low - margin, high + margin];
  }
  const rough = (high - low) / TICKS;
  const unit = binary && high >= 1024 ? 1024 ** Math.floor(Math.log2(high) / 10) : 1;
  const power = unit * 10 ** Math.floor(Math.log10(rough / unit));
  const step = Math.max([1, 2, 5, 10].find((times) => times * power >= rough) * power, +whole);
  const [first, last] = [Math.floor(low / step), Math.ceil(high / step)];
  return {
    place: (value) => (value / step - first) / (last - first),
    ticks: counting(first, last).map((count) => count * step),
  };
}

export function logScale(low, high) {
  const [bottom, top] = [Math.log10(low), Math.log10(high)];
  const margin = (top - bottom) / 50 || 0.5;
  const place = (value) => (Math.log10(value) - bottom + margin) / (top - bottom + 2 * margin);
  const stride = Math.ceil((top - bottom) / TICKS) || 1;
  const powers = counting(Math.floor(bottom), Math.ceil(top)).filter((power) => power % stride === 0);
  const round = powers.flatMap((power) => (top - bottom < 2.5 ? [1, 2, 5] : [1]).map((times) => Number(`${times}e${power}`)));
  const ticks = top - bottom < 0.8 ? linearScale(low, high).ticks : round;
  return { place, ticks: ticks.filter((tick) => place(tick) >= 0 && place(tick) <= 1) };
}

export function formatNumber(value, unit = "") {
  if (Number.isNaN(value)) return "NaN";
  if (!Number.isFinite(value)) return value > 0 ? "∞" : "−∞";
  const size = Math.abs(value);
  if (unit === "percent") return `${formatNumber(Math.round(value * 10) / 10)}%`;
  if (unit.startsWith("bytes")) {
    const power = Math.min(Math.floor(Math.log2(Math.max(size, 1)) / 10), SIZES.length - 1);
    return `${formatNumber(value / 1024 ** power)} ${SIZES[power]}${unit.slice("bytes".length)}`;
  }
  if (unit) return `${formatNumber(value)} ${unit === "seconds" ? "s" : unit}`;
  if (size && (size < 1e-4 || size >= 1e9)) return value.toExponential(3).replace(/\.?0+e/, "e");
  return (size >= 1000 ? WHOLE : PLAIN).format(value);
}

// `precision` is the distance, in seconds, at which two moments must read differently.
export function formatTime(seconds, precision, withDay = false) {
  const moment = new Date(seconds * 1000);
  const day = { month: "short", day: "numeric" };
  const clock = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
  if (precision < 60) clock.second = "2-digit";
  const isMidnight = moment.toTimeString().startsWith("00:00:00");
  if (precision >= 86_400 || (isMidnight && !withDay)) return moment.toLocaleDateString(LANGUAGE, day);
  return moment.toLocaleString(LANGUAGE, withDay ? { ...day, ...clock } : clock);
}

// Of the finite ones. With none, the lowest is above the highest.
export function extent(values) {
  let [low, high] = [Infinity, -Infinity];
  for (const value of values) {
    if (Number.isFinite(value)) [low, high] = [Math.min(low, value), Math.max(high, value)];
  }
  return [low, high];
}

function counting(first, last) {
  return Array.from({ length: last - first + 1 }, (_, index) => first + index);
}
