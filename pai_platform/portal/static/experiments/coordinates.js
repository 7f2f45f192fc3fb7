// Parallel coordinates in SVG, with a brush on each axis.

const HEIGHT = 360;
const [TOP, BOTTOM, SIDE] = [34, 12, 72];
const LEAST_GAP = 120;
const LEAST_DRAG = 0.015;

export class Coordinates {
  // `onBrush(index, range)` gets no range when an axis is clicked, which clears it.
  constructor(picture, onBrush) {
    Object.assign(this, { picture, onBrush });
  }

  // The trials come best first.
  draw(axes, trials) {
    const width = Math.max(this.picture.parentElement.clientWidth, 2 * SIDE + LEAST_GAP * (axes.length - 1));
    const left = (index) => SIDE + (index * (width - 2 * SIDE)) / (axes.length - 1);
    this.axes = axes;
    this.lines = trials.map(({ values }, rank) => {
      const points = axes.map((axis, index) => `${left(index)},${up(axis.place(values[index])).toFixed(1)}`);
      const line = shape("polyline", { points: points.join(" ") });
      line.style.setProperty("--rank", `${Math.round((100 * rank) / Math.max(trials.length - 1, 1))}%`);
      return line;
    });
    this.brushes = axes.map(() => shape("rect", { class: "brush", x: -8, width: 16, rx: 3 }));
    const lines = shape("g", { class: trials.length > 100 ? "lines many" : "lines" });
    lines.append(...this.lines.toReversed());
    this.picture.replaceChildren(lines, ...axes.map((axis, index) => this.#axis(axis, index, left(index))));
    this.picture.setAttribute("width", width);
    this.picture.setAttribute("height", HEIGHT);
  }

  show(ranges, isKept) {
    this.lines.forEach((line, index) => line.classList.toggle("out", !isKept[index]));
    this.brushes.forEach((brush, index) => {
      const ends = ranges[index] ? this.axes[index].span(ranges[index]).map(within) : [0, 0];
      brush.setAttribute("y", up(ends[1]));
      brush.setAttribute("height", Math.max(up(ends[0]) - up(ends[1]), 0));
    });
  }

  emphasise(index) {
    this.lines.forEach((line, other) => line.classList.toggle("chosen", other === index));
  }

  #axis(axis, index, left) {
    const ticks = axis.ticks.map((tick) => text(axis.format(tick), 11, { x: -11, y: up(axis.place(tick)) + 4 }));
    const grip = shape("rect", { class: "grip", x: -20, y: TOP - 8, width: 40, height: HEIGHT - TOP + 8 });
    grip.addEventListener("pointerdown", (event) => this.#drag(event, axis, index));
    const group = shape("g", { class: "axis", transform: `translate(${left})` });
    const name = text(axis.name, 18, { class: "name", y: 14 });
    group.append(shape("line", { y1: up(0), y2: up(1) }), this.brushes[index], ...ticks, name, grip);
    return group;
  }

  #drag(start, axis, index) {
    const placeOf = ({ clientY }) => within((up(0) - clientY + this.picture.getBoundingClientRect().top) / (up(0) - up(1)));
    const follow = (event) => {
      const [low, high] = [placeOf(start), placeOf(event)].sort((one, other) => one - other);
      this.onBrush(index, high - low > LEAST_DRAG ? axis.between(low, high) : undefined);
    };
    const grip = start.target;
    start.preventDefault();
    grip.setPointerCapture(start.pointerId);
    this.isDragged = true;
    grip.onpointermove = grip.onpointerup = follow;
    grip.onlostpointercapture = () => {
      this.isDragged = false;
      grip.onpointermove = grip.onpointerup = null;
    };
  }
}

function up(place) {
  return HEIGHT - BOTTOM - place * (HEIGHT - TOP - BOTTOM);
}

function within(place) {
  return Math.min(Math.max(place, 0), 1);
}

function text(words, longest, attributes) {
  const made = shape("text", attributes);
  made.textContent = words.length > longest ? `…${words.slice(1 - longest)}` : words;
  return made;
}

function shape(tag, attributes) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}
