// A chart in words and figures: its legend, and what a screen reader gets in place of the picture.

import { _ } from "../i18n.js";
import { element } from "../ui.js";
import { extent, formatNumber, formatTime } from "./scales.js";
import { nearest } from "./series.js";

export class Legend {
  #all = [];

  // `events` has onToggle(series) and onEmphasis(series).
  constructor(figure, options, events) {
    Object.assign(this, { options, events });
    this.list = figure.querySelector(".chart-legend");
    this.position = figure.querySelector(".chart-position");
    this.speech = figure.querySelector(".chart-text p");
    this.table = figure.querySelector(".chart-text tbody");
  }

  show(all) {
    const names = (some) => JSON.stringify(some.map(({ name }) => name));
    // A refresh must not take the keyboard's place away.
    if (names(all) !== names(this.#all)) this.list.replaceChildren(...all.map((series, index) => this.#item(series, index)));
    this.#all = all;
    this.table.replaceChildren(...all.map((series) => this.#row(series)));
  }

  // The values at `x`, or with none the latest, and of bars their sum.
  read(x, [start, end]) {
    let closest;
    this.#all.forEach((series, position) => {
      const index = x === undefined ? series.y.findLastIndex((value) => value !== null) : nearest(series, x, (end - start) / 50);
      const at = series.x[index];
      if (at !== undefined && !(Math.abs(closest - x) <= Math.abs(at - x))) closest = at;
      const item = this.list.children[position];
      const isSummed = x === undefined && this.options.shape === "bars";
      const value = isSummed ? series.y.reduce((sum, height) => sum + height, 0) : series.y[index];
      item.querySelector("b").textContent = this.#format(value);
      item.querySelector("button").ariaPressed = !series.isHidden;
    });
    const isPointing = x !== undefined && closest !== undefined;
    this.position.textContent = isPointing ? this.#place(closest) : "";
  }

  speak() {
    const values = [...this.list.querySelectorAll("[aria-pressed=true]")].map((item) => item.textContent);
    this.speech.textContent = [this.position.textContent, ...values].join(", ");
  }

  #place(x) {
    if (this.options.x !== "time") return _("Step %(step)s", { step: x.toLocaleString("en") });
    const { x: times } = this.#all[0];
    const areDays = times.length > 1 && times[1] - times[0] >= 82_800;
    return formatTime(x, areDays ? 86_400 : 1, true);
  }

  #format(value) {
    return value === null || value === undefined ? "–" : formatNumber(value, this.options.unit);
  }

  #item(series, index) {
    const swatch = element("i", { class: series.dash.length ? "dashed" : "" });
    swatch.style.borderColor = `var(${series.colour})`;
    const button = element("button", { type: "button" }, swatch, element("span", {}, series.name), " ", element("b"));
    button.addEventListener("click", () => this.events.onToggle(this.#all[index]));
    button.addEventListener("pointerenter", () => this.events.onEmphasis(this.#all[index]));
    button.addEventListener("pointerleave", () => this.events.onEmphasis(undefined));
    const label = _("Open %(name)s", { name: series.name });
    const links = series.link ? [element("a", { href: series.link, "aria-label": label, title: label }, "›")] : [];
    return element("li", {}, button, ...links);
  }

  #row({ name, y, low = y, high = y }) {
    const known = y.filter((value) => value !== null);
    const [lowest, highest] = extent([...low, ...high]);
    const figures = [known[0], known.at(-1), ...(lowest <= highest ? [lowest, highest] : [null, null])];
    const cells = figures.map((value) => element("td", {}, this.#format(value)));
    return element("tr", {}, element("th", { scope: "row" }, name), ...cells);
  }
}
