// Shows what can be done with the ticked jobs.

import { ngettext } from "./i18n.js";

const selection = document.getElementById("selection");

function boxes() {
  return [...document.querySelectorAll("[form=selection]")];
}

function showSelection() {
  const count = boxes().filter((box) => box.checked).length;
  const text = ngettext("%(num)s job selected", "%(num)s jobs selected", count);
  const output = selection.querySelector("output");
  if (output.value !== text) output.value = text;
  selection.hidden = count === 0;
  const all = document.getElementById("all") ?? {};
  all.checked = count > 0 && count === boxes().length;
  all.indeterminate = count > 0 && !all.checked;
}

document.addEventListener("change", ({ target }) => {
  if (target.id === "all") for (const box of boxes()) box.checked = target.checked;
  showSelection();
});
document.addEventListener("refreshed", showSelection);
// Going back restores the ticks.
addEventListener("pageshow", showSelection);
