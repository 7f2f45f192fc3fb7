// Lists the lines of a log that hold a text.

import { _, ngettext } from "./i18n.js";
import { withQuery } from "./log-follower.js";
import { asSeen } from "./terminal.js";
import { element, fetchJson } from "./ui.js";

const MOST_IN_THE_BROWSER = 1000;

const box = document.getElementById("log-matches");
const [summary, list, more] = box.children;
let searching = new AbortController();

export async function search(source, text, offset = 0) {
  searching.abort();
  const { signal } = (searching = new AbortController());
  if (!offset) list.replaceChildren();
  box.hidden = !text;
  more.hidden = true;
  if (!text) return;
  summary.textContent = _("Searching…");
  try {
    const { matches, nextOffset } = source.search
      ? await fetchJson(withQuery(source.search, { text, offset }), { signal })
      : await searchHere(source.address, text, signal);
    list.append(...matches.map((match) => element("li", {}, row(match, text))));
    const count = list.children.length;
    summary.textContent = nextOffset || count === MOST_IN_THE_BROWSER
      ? _("The first %(count)s matching lines", { count })
      : ngettext("%(num)s line matches", "%(num)s lines match", count);
    more.hidden = !nextOffset;
    more.onclick = () => search(source, text, nextOffset);
  } catch (error) {
    if (!signal.aborted) summary.textContent = error.message;
  }
}

// For a log whose server cannot search.
async function searchHere(address, text, signal) {
  const response = await fetch(address, { signal, redirect: "error" }).catch(() => null);
  if (!response?.ok) throw new Error(_("The log cannot be read just now."));
  const lines = (await response.text()).split("\n").map((line, index) => ({ line: index + 1, text: line }));
  const matches = lines.filter((line) => line.text.toLowerCase().includes(text.toLowerCase()));
  return { matches: matches.slice(0, MOST_IN_THE_BROWSER) };
}

function row(match, text) {
  const line = asSeen(match.text);
  const at = line.toLowerCase().indexOf(text.toLowerCase());
  const [before, found, after] = [line.slice(0, at), line.substr(at, text.length), line.slice(at + text.length)];
  const cells = [
    element("span", { class: "line" }, match.line),
    element("span", {}, ...(at < 0 ? [line] : [before, element("mark", {}, found), after])),
  ];
  if (match.offset === undefined) return element("div", {}, ...cells);
  const href = withQuery(location.href, { find: text, at: match.offset });
  return element("a", { href, "data-offset": match.offset }, ...cells);
}
