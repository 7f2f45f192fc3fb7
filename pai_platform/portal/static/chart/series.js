// From a server's series to what is drawn. In `y`, null is a gap and the rest are numbers.

const COLOURS = 8;
const DASHES = [[], [7, 4], [2, 3]];
// Prometheus has its own words for these.
const INFINITIES = { "+Inf": Infinity, "-Inf": -Infinity };

// A series keeps its looks, and stays hidden, for as long as its name is among the `earlier`.
export function readSeries(answer, earlier) {
  const before = answer.map(({ name }) => earlier.find((series) => series.name === name));
  const taken = new Set(before.map((series) => series?.slot));
  let free = 0;
  return answer.map((series, index) => {
    while (taken.has(free)) free++;
    const slot = series.slot ?? before[index]?.slot ?? free++;
    return {
      ...series,
      y: series.y.map(toNumber),
      low: series.low?.map(toNumber),
      high: series.high?.map(toNumber),
      slot,
      isHidden: before[index]?.isHidden ?? false,
      colour: `--series-${(slot % COLOURS) + 1}`,
      dash: DASHES[series.dashed ? 1 : Math.floor(slot / COLOURS) % DASHES.length],
    };
  });
}

// A moving average that is not drawn toward zero at its start, as in TensorBoard.
export function smoothed(values, weight) {
  let [sum, total] = [0, 0];
  return values.map((value) => {
    if (!Number.isFinite(value)) return value;
    [sum, total] = [sum * weight + value, total * weight + 1];
    return sum / total;
  });
}

// The top of each series' bars, when each stands on those before it.
export function stacked(all) {
  const heights = new Map();
  return all.map(({ x, y }) =>
    x.map((at, index) => {
      heights.set(at, (heights.get(at) ?? 0) + (Number.isFinite(y[index]) ? y[index] : 0));
      return heights.get(at);
    }),
  );
}

// The index of the point nearest to `at`. There is none far outside the series' own stretch.
export function nearest({ x }, at, reach) {
  if (!x.length || at < x[0] - reach || at > x.at(-1) + reach) return undefined;
  const after = x.findIndex((value) => value >= at);
  if (after < 0) return x.length - 1;
  return after && at - x[after - 1] < x[after] - at ? after - 1 : after;
}

function toNumber(value) {
  return value === null ? null : (INFINITIES[value] ?? Number(value));
}
