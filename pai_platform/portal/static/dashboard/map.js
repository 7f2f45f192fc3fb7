// The map's lines, and moving about it by keyboard. The server draws all the rest.

const MOST_LINES = 200;
const MOST_LINES_IF_DENSE = 16;

let pointedAt = null;
let focused = null;
let drawnOn = null;

const map = () => document.getElementById("map");
const partOf = (id) => id && map().querySelector(`[data-id="${CSS.escape(id)}"]`);

function edges() {
  const machines = new Map([...map().querySelectorAll("[data-machine]")].map((each) => [each.dataset.machine, each]));
  return [...map().querySelectorAll("[data-on]")].flatMap((part) =>
    part.dataset.on.split(" ").flatMap((name) => (machines.has(name) ? [[part, machines.get(name)]] : [])),
  );
}

function draw() {
  const active = partOf(pointedAt) || partOf(focused) || map().querySelector("[aria-current]");
  const all = edges();
  const near = all.filter((edge) => edge.includes(active));
  const isDense = map().classList.contains("dense");
  // Beyond these, lines hide more than they tell. The outlines remain.
  const faint = isDense || all.length > MOST_LINES ? [] : all;
  const strong = near.length > (isDense ? MOST_LINES_IF_DENSE : MOST_LINES) ? [] : near;
  const lines = [line(faint, ""), line(strong, "near")];

  for (const part of map().querySelectorAll("a.near")) part.classList.remove("near");
  for (const part of near.flat()) part.classList.add("near");
  map().querySelector(".lines").replaceChildren(...lines);
}

function line(pairs, kind) {
  const origin = map().getBoundingClientRect();
  const curves = pairs.map((pair) => {
    const [left, right] = pair.map((part) => part.getBoundingClientRect()).sort((a, b) => a.x - b.x);
    const [x1, x2] = [left.right - origin.x - 1, right.left - origin.x - 1];
    const [y1, y2] = [left, right].map((box) => box.y + box.height / 2 - origin.y - 1);
    const middle = (x1 + x2) / 2;
    return `M${x1} ${y1}C${middle} ${y1} ${middle} ${y2} ${x2} ${y2}`;
  });
  const path = document.createElementNS("http://www.w3.org/2000/svg", "path");
  path.setAttribute("d", curves.join(""));
  path.setAttribute("class", kind);
  return path;
}

// Each group is one stop of the Tab key, or a thousand machines would be a thousand.
function offer(group, stop) {
  for (const part of group.children) part.tabIndex = part === stop ? 0 : -1;
}

function move(event) {
  const group = event.target.closest(".group");
  if (!group || event.altKey || event.ctrlKey || event.metaKey) return;
  const members = [...group.children];
  const at = members.indexOf(event.target);
  const row = members.filter((part) => part.offsetTop === members[0].offsetTop).length;
  const steps = { ArrowLeft: at - 1, ArrowRight: at + 1, ArrowUp: at - row, ArrowDown: at + row, Home: 0, End: members.length - 1 };
  if (!(event.key in steps)) return;
  event.preventDefault();
  members[steps[event.key]]?.focus();
}

function setUp() {
  if (drawnOn === map()) return;
  drawnOn = map();
  const had = partOf(focused);
  for (const group of map().querySelectorAll(".group")) {
    offer(group, group.contains(had || null) ? had : group.querySelector("[aria-current]") ?? group.firstElementChild);
  }
  if (had && document.activeElement === document.body) had.focus({ preventScroll: true });
  draw();
}

document.addEventListener("focusin", ({ target }) => {
  focused = target.dataset.id;
  pointedAt = null;
  if (focused) offer(target.parentElement, target);
  draw();
});
document.addEventListener("pointerdown", ({ target }) => {
  if (!target.closest("[data-id]")) focused = null;
});
document.addEventListener("pointerover", ({ target }) => {
  const id = target.closest("[data-id]")?.dataset.id;
  if (id === pointedAt) return;
  pointedAt = id;
  draw();
});
document.addEventListener("keydown", move);
document.addEventListener("refreshed", setUp);
addEventListener("resize", draw);
setUp();
