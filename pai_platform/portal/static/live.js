// Keeps a page fresh: fetches it again, and swaps in each `data-live` region that has changed.
// A page with `data-settled` anywhere will not change any more.
// A `data-deferred` region has an address of its own, and is filled once the page is there.

import { _ } from "./i18n.js";
import { showLocalTimes } from "./times.js";
import { element, pause, untilVisible } from "./ui.js";

const REFRESH_SECONDS = 2.5;
const PATIENCE_MS = 30_000;
const CONTROLS = "a, button, input, summary, [tabindex]";

const staleNotice = document.getElementById("stale");
const asServed = new Map(regionsOf(document).map((region) => [region.id, region.outerHTML]));

async function keepFresh() {
  while (asServed.size && !document.querySelector("[data-settled]")) {
    const periods = regionsOf(document).map((region) => Number(region.dataset.live) || REFRESH_SECONDS);
    await pause(1000 * Math.min(...periods));
    await untilVisible();
    const { page, trouble } = await fetchPage(location.href);
    const text = trouble ? `${_("This page is out of date.")} ${trouble}` : "";
    if (staleNotice.textContent !== text) staleNotice.textContent = text;
    staleNotice.hidden = !trouble;
    if (page) update(page);
  }
}

function update(page) {
  for (const region of regionsOf(page)) {
    const old = document.getElementById(region.id);
    if (!old || asServed.get(region.id) === region.outerHTML || isInUse(old)) continue;
    asServed.set(region.id, region.outerHTML);
    keepingState(region.id, () => old.replaceWith(region));
  }
  document.dispatchEvent(new Event("refreshed"));
}

async function fill(region) {
  for (let shown; ; await untilVisible()) {
    const { page, trouble } = await fetchPage(region.dataset.source);
    const now = trouble ?? page?.body.innerHTML;
    if (now !== shown && !isInUse(region)) {
      shown = now;
      const notice = element("p", { class: "notice warning unavailable", role: "status" }, trouble);
      keepingState(region.id, () => region.replaceChildren(...(trouble ? [notice] : page?.body.childNodes ?? [])));
      region.removeAttribute("aria-busy");
    }
    if (!region.dataset.deferred && !region.ariaBusy) return;
    await pause(1000 * (region.dataset.deferred || 1));
  }
}

async function fetchPage(address) {
  try {
    const response = await fetch(address, { signal: AbortSignal.timeout(PATIENCE_MS) });
    if (response.redirected) {
      leaveFor(new URL(response.url));
      return {};
    }
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    return response.ok ? { page } : { trouble: page.getElementById("failure").textContent };
  } catch {
    return { trouble: _("The portal is not answering.") };
  }
}

// The session has ended, or the last page of a list has emptied.
function leaveFor(address) {
  if (address.searchParams.has("next")) address.searchParams.set("next", location.pathname + location.search);
  location.assign(address);
}

// Nothing may vanish while someone types in it, is about to copy it, or is asked about it.
function isInUse(region) {
  const selection = getSelection();
  return (
    document.querySelector("dialog[open]") ||
    region.querySelector(":is(input:not([type=checkbox]), select, textarea):focus, :is(a, button):active") ||
    (!selection.isCollapsed && region.contains(selection.anchorNode))
  );
}

// Carries focus, ticks, open details and sideways scrolling over to what `swap` puts in.
function keepingState(id, swap) {
  const all = (selector) => [...document.getElementById(id).querySelectorAll(selector)];
  const key = (box) => `${box.id} ${box.name} ${box.value}`;
  const focused = all(":focus")[0];
  const changed = all("[type=checkbox]").filter((box) => box.checked !== box.defaultChecked);
  const ticks = new Map(changed.map((box) => [key(box), box.checked]));
  const open = new Map(all("details[id]").map((details) => [details.id, details.open]));
  const scrolled = all(".table").map((table) => table.scrollLeft);
  swap();
  showLocalTimes(document.getElementById(id));
  for (const box of all("[type=checkbox]")) box.checked = ticks.get(key(box)) ?? box.checked;
  for (const details of all("details[id]")) details.open = open.get(details.id) ?? details.open;
  all(".table").forEach((table, index) => (table.scrollLeft = scrolled[index] ?? 0));
  if (focused) all(CONTROLS).find((control) => isTwin(control, focused))?.focus({ preventScroll: true });
}

function isTwin(one, other) {
  const address = (control) => control.closest("form")?.getAttribute("action");
  const isSameTag = one.cloneNode().isEqualNode(other.cloneNode());
  return isSameTag && address(one) === address(other) && (!one.matches("button") || one.textContent === other.textContent);
}

function regionsOf(page) {
  return [...page.querySelectorAll("[data-live]")];
}

showLocalTimes(document);
setInterval(() => showLocalTimes(document), 30_000);
document.querySelectorAll("[data-deferred]").forEach(fill);
keepFresh();
