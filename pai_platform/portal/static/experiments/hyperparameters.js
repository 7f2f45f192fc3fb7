// The page of hyperparameters. Its brushes, its typed ranges and its address are kept in step.

import { _ } from "../i18n.js";
import { element, fetchJson, pause, untilVisible } from "../ui.js";
import { makeAxis } from "./axes.js";
import { Coordinates } from "./coordinates.js";

const REFRESH_MS = 5000;
const LISTED = 8;

const space = document.getElementById("space");
const fields = document.getElementById("ranges");
const picture = new Coordinates(space.querySelector(".coordinates svg"), (index, range) => {
  ranges[index] = range;
  showRanges();
  select();
});

let [axes, trials, total] = [[], [], 0];
let ranges = rangesInAddress();
let addressTimer;

async function keepFresh() {
  for (; ; await pause(REFRESH_MS), await untilVisible()) {
    const answer = await fetchJson(`${space.dataset.path}/points`).catch((error) => error);
    if (picture.isDragged) continue;
    if (answer instanceof Error) {
      space.querySelector("[data-shown=error]").textContent = answer.message;
      space.dataset.state = "error";
    } else {
      take(answer);
    }
    space.ariaBusy = false;
    if (answer.settled) return;
  }
}

function take(answer) {
  total = answer.total;
  trials = answer.trials.map(({ id, values }) => ({ id, values: values.map(Number) }));
  const described = [...answer.axes, { name: space.dataset.metric, type: "metric" }];
  axes = described.map((axis, index) => makeAxis(axis, trials.map(({ values }) => values[index])));
  if (!fields.children.length) {
    fields.append(...axes.map(rangeFields));
    const headings = axes.map(({ name }) => element("th", { class: "number" }, name));
    space.querySelector("thead").append(element("tr", {}, element("th", {}, _("Trial")), ...headings));
    showRanges();
  }
  space.dataset.state = trials.length ? "ready" : "empty";
  draw();
}

function draw() {
  if (!trials.length) return;
  picture.draw(axes, trials);
  select();
}

function select() {
  const isKept = trials.map(({ values }) =>
    values.every((value, index) => !ranges[index] || (value >= ranges[index][0] && value <= ranges[index][1])),
  );
  const kept = trials.filter((_trial, index) => isKept[index]);
  const best = kept.slice(0, LISTED);
  picture.show(ranges, isKept);
  const rows = element("tbody", {}, ...best.map(row));
  if (!rows.isEqualNode(space.querySelector("tbody"))) space.querySelector("tbody").replaceWith(rows);

  const counts = { kept: kept.length, drawn: trials.length.toLocaleString("en"), total: total.toLocaleString("en") };
  const count = document.getElementById("count");
  const words =
    total > trials.length
      ? _("%(kept)s of %(drawn)s, the best and a sample of %(total)s trials", counts)
      : _("%(kept)s of %(drawn)s trials", counts);
  if (count.textContent !== words) count.textContent = words;
  document.getElementById("compare").search = new URLSearchParams(best.map(({ id }) => ["trial", id]));
  document.getElementById("compare").hidden = !best.length;
  document.getElementById("clear").hidden = !ranges.some(Boolean);
  // Safari refuses to change the address as often as a drag would.
  clearTimeout(addressTimer);
  addressTimer = setTimeout(keepInAddress, 200);
}

function row({ id, values }) {
  const name = element("a", { href: `/trials/${id}` }, _("Trial %(id)s", { id }));
  const cells = axes.map((axis, index) => element("td", { class: "number" }, axis.format(values[index])));
  const made = element("tr", {}, element("th", { scope: "row" }, name), ...cells);
  made.addEventListener("pointerenter", () => picture.emphasise(trials.findIndex((trial) => trial.id === id)));
  made.addEventListener("pointerleave", () => picture.emphasise(undefined));
  return made;
}

function rangeFields({ name, labels }, index) {
  const ends = [_("From"), _("To")].map((word) => {
    const options = labels?.map((label, value) => element("option", { value }, label));
    const attributes = { "aria-label": `${name}: ${word}` };
    return labels
      ? element("select", attributes, element("option", { value: "" }, word), ...options)
      : element("input", { ...attributes, type: "number", step: "any", placeholder: word });
  });
  const group = element("fieldset", {}, element("legend", {}, name), ...ends);
  group.addEventListener("input", () => {
    const [low, high] = ends.map(({ value }) => value);
    ranges[index] = low || high ? [Number(low || -Infinity), Number(high || Infinity)] : undefined;
    select();
  });
  return group;
}

function showRanges() {
  [...fields.children].forEach((group, index) => {
    [...group.elements].forEach((field, end) => (field.value = Number.isFinite(ranges[index]?.[end]) ? ranges[index][end] : ""));
  });
}

function rangesInAddress() {
  const found = [];
  for (const [name, value] of new URLSearchParams(location.search)) {
    const [low, high] = value.split("_").map(Number);
    if (/^axis\d{1,4}$/.test(name) && low <= high) found[Number(name.slice("axis".length))] = [low, high];
  }
  return found;
}

function keepInAddress() {
  const address = new URL(location.href);
  address.search = new URLSearchParams(ranges.flatMap((range, index) => (range ? [[`axis${index}`, range.join("_")]] : [])));
  history.replaceState(null, "", address);
}

document.getElementById("clear").addEventListener("click", () => {
  ranges = [];
  showRanges();
  select();
});
addEventListener("resize", draw);
keepFresh();
