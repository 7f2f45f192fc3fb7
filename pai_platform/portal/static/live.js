// Keeps a page fresh: fetches it again, and swaps in each `data-live` region that has changed.
// A page with `data-settled` anywhere will not change any more.

const REFRESH_MS = 2500;
const TIME_FORMAT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

const staleNotice = document.getElementById("stale");
const asServed = new Map(regionsOf(document).map((region) => [region.id, region.outerHTML]));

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

async function keepFresh() {
  while (!document.querySelector("[data-settled]")) {
    await pause(REFRESH_MS);
    await untilVisible();
    const trouble = await refresh().catch(() => "The portal is not answering.");
    const text = trouble ? `This page is out of date. ${trouble}` : "";
    if (staleNotice.textContent !== text) staleNotice.textContent = text;
    staleNotice.hidden = !trouble;
  }
}

// Returns what went wrong, if anything did.
async function refresh() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(30_000) });
  if (response.redirected) return location.assign(response.url);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!response.ok) {
    return page.getElementById("failure")?.textContent ?? "The portal is not answering.";
  }
  if (isBeingRead()) return;
  for (const region of regionsOf(page)) {
    if (asServed.get(region.id) !== region.outerHTML) swapIn(region);
  }
  document.dispatchEvent(new Event("refreshed"));
}

// Text that someone has selected must not vanish before they copy it.
function isBeingRead() {
  const selection = getSelection();
  return !selection.isCollapsed && regionsOf(document).some((r) => r.contains(selection.anchorNode));
}

function swapIn(region) {
  asServed.set(region.id, region.outerHTML);
  const old = document.getElementById(region.id);
  const focused = old.contains(document.activeElement) ? document.activeElement : null;
  showLocalTimes(region);
  old.replaceWith(region);
  const twin = [...region.querySelectorAll("a, button")].find((e) => e.isEqualNode(focused));
  twin?.focus({ preventScroll: true });
}

function regionsOf(page) {
  return [...page.querySelectorAll("[data-live]")];
}

function showLocalTimes(root) {
  for (const time of root.querySelectorAll("time")) {
    const moment = new Date(time.dateTime);
    time.textContent = TIME_FORMAT.format(moment);
    time.title = moment.toString();
  }
}

showLocalTimes(document);
keepFresh();
