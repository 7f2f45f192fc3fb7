// What the components' buttons do. The listeners are on the document, as live regions come and go.

import { _ } from "./i18n.js";
import { confirm, pause } from "./ui.js";

let confirmed = null;

document.addEventListener("submit", async (event) => {
  const button = event.submitter;
  if (!button?.dataset.confirm || button === confirmed) return;
  event.preventDefault();
  const wording = { detail: button.dataset.detail, label: button.textContent.trim() };
  if (await confirm(button.dataset.confirm, { ...wording, isDangerous: button.matches(".danger") })) {
    confirmed = button;
    button.form.requestSubmit(button);
    confirmed = null;
  }
});

document.addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  if (button?.matches("[data-opens]")) document.getElementById(button.dataset.opens).showModal();
  if (button?.matches("[data-closes]")) button.closest("dialog").close();
  if (button?.matches("[data-copy]")) copy(button);
});

// The newer clipboard API is missing on plain HTTP.
async function copy(button) {
  getSelection().selectAllChildren(button.previousElementSibling);
  if (!document.execCommand("copy")) return;
  getSelection().removeAllRanges();
  button.textContent = _("Copied");
  await pause(2000);
  button.textContent = _("Copy");
}

matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
  document.dispatchEvent(new Event("themechange"));
});

document.querySelector("dialog[data-open]")?.showModal();
