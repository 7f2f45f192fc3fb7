// Puts each <time> in the visitor's time zone and language.

import { _, locale } from "./i18n.js";

const ABSOLUTE = new Intl.DateTimeFormat(locale, { dateStyle: "medium", timeStyle: "short" });
const EXACT = new Intl.DateTimeFormat(locale, { dateStyle: "medium", timeStyle: "long" });
const RELATIVE = new Intl.RelativeTimeFormat(locale);
const UNITS = [["day", 86_400_000], ["hour", 3_600_000], ["minute", 60_000]];
const MONTH_MS = 30 * 86_400_000;

export function showLocalTimes(root) {
  for (const time of root.querySelectorAll("time[datetime]")) {
    const moment = new Date(time.dateTime);
    const text = "relative" in time.dataset ? relative(moment) : ABSOLUTE.format(moment);
    if (time.textContent !== text) time.textContent = text;
    time.title = EXACT.format(moment);
  }
}

function relative(moment) {
  const span = moment - Date.now();
  if (Math.abs(span) > MONTH_MS) return ABSOLUTE.format(moment);
  const [unit, length] = UNITS.find(([, length]) => Math.abs(span) >= length) ?? [];
  return unit ? RELATIVE.format(Math.trunc(span / length), unit) : _("just now");
}
