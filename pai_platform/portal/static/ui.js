// What the pages' scripts share.

import { _ } from "./i18n.js";

export function pause(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}

export async function untilVisible() {
  while (document.hidden) {
    await new Promise((resolve) => {
      document.addEventListener("visibilitychange", resolve, { once: true });
    });
  }
}

// Strings among the children stay text.
export function element(tag, attributes = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

// What it throws has a message that is fit to show.
export async function fetchJson(address, options = {}) {
  const headers = { ...options.headers, Accept: "application/json" };
  const response = await fetch(address, { ...options, headers }).catch((error) => {
    throw error.name === "AbortError" ? error : new Error(_("The portal is not answering."));
  });
  if (response.ok) return response.json();
  const failure = await response.json().catch(() => ({ message: _("The portal is not answering.") }));
  throw Object.assign(new Error(failure.message), failure, { status: response.status });
}

// A token's value in the current theme, for a canvas. `themechange` says when to ask again.
export function colour(token) {
  const probe = document.body.appendChild(element("span", { hidden: "" }));
  probe.style.color = `var(${token})`;
  const value = getComputedStyle(probe).color;
  probe.remove();
  return value;
}

export function confirm(question, { detail = "", label = _("Confirm"), isDangerous = true } = {}) {
  const buttons = [
    element("button", { autofocus: "" }, _("Cancel")),
    element("button", { value: "yes", class: isDangerous ? "primary danger" : "primary" }, label),
  ];
  const dialog = element(
    "dialog",
    { class: "card", role: "alertdialog", "aria-label": question },
    element(
      "form",
      { class: "form", method: "dialog" },
      element("h2", {}, question),
      detail ? element("p", { class: "muted" }, detail) : "",
      element("div", { class: "actions" }, ...buttons),
    ),
  );
  document.body.appendChild(dialog).showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    });
  });
}
