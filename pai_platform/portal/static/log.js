// The log viewer. It follows the log's end, or shows one part of it, so that any size opens at once.

import { _ } from "./i18n.js";
import { Follower, TAIL_BYTES, withQuery } from "./log-follower.js";
import { search } from "./log-search.js";
import { linesAsSeen } from "./terminal.js";
import { element } from "./ui.js";

const PART_BYTES = 100_000;
const LINE_FEED = 10;

const output = document.getElementById("output");
const status = document.getElementById("log-status");
const moves = document.getElementById("log-moves");
const searchForm = document.getElementById("log-search");

let source = {};
let showing = new AbortController();
let earlierStart = () => 0;
let laterStart = 0;

// A job that is retried has a new log.
function openCurrentLog() {
  const current = { ...document.querySelector("[data-log-source]").dataset };
  if (current.address === source.address) return;
  const asked = new URLSearchParams(location.search);
  const at = source.address ? NaN : parseInt(asked.get("at"));
  source = current;
  Object.assign(document.getElementById("download"), { href: source.address, download: source.fileName });
  searchForm.elements.find.value = asked.get("find") ?? "";
  search(source, searchForm.elements.find.value);
  if (at >= 0) showAround(at);
  else follow();
}

function follow() {
  const follower = new Follower(source.address, output, begin(), (news) => {
    offerMoves(follower.canSeek && follower.terminal.isCut ? ["start", "earlier"] : []);
    say(news);
  });
  earlierStart = () => Math.max(0, follower.offset - TAIL_BYTES - PART_BYTES);
  follower.run();
}

function showAround(offset) {
  showPart(Math.max(0, offset - PART_BYTES / 2), offset);
}

// With `marked`, the line that holds that byte stands out.
async function showPart(start, marked = null) {
  const stopped = begin(marked);
  try {
    const bytes = await readPart(start, stopped);
    const block = (tag, from, to) => element(tag, {}, linesAsSeen(new TextDecoder().decode(bytes.subarray(from, to))));
    if (marked === null) {
      output.replaceChildren(block("span"));
      output.scrollTop = 0;
    } else {
      const from = bytes.subarray(0, marked - start).lastIndexOf(LINE_FEED) + 1;
      const to = bytes.indexOf(LINE_FEED, marked - start) + 1 || bytes.length;
      const mark = block("mark", from, to);
      output.replaceChildren(block("span", 0, from), mark, block("span", to));
      output.scrollTop = mark.offsetTop - output.clientHeight / 2;
    }
    earlierStart = () => Math.max(0, start - PART_BYTES);
    laterStart = start + bytes.length;
    offerMoves([...(start ? ["start", "earlier"] : []), ...(bytes.length === PART_BYTES ? ["later"] : []), "end"]);
    say(_("Bytes %(first)s to %(last)s of the log.", { first: start.toLocaleString("en"), last: laterStart.toLocaleString("en") }));
  } catch {
    if (!stopped.aborted) say(_("The log cannot be read just now."));
  }
}

async function readPart(offset, signal) {
  const response = await fetch(withQuery(source.address, { offset }), { signal, redirect: "error" });
  if (!response.ok) throw new Error(response.statusText);
  const [reader, part] = [response.body.getReader(), new Uint8Array(PART_BYTES)];
  let length = 0;
  while (length < PART_BYTES) {
    const { value, done } = await reader.read();
    if (done) break;
    part.set(value.subarray(0, PART_BYTES - length), length);
    length += value.length;
  }
  await reader.cancel();
  return part.subarray(0, length);
}

function begin(marked = null) {
  remember("at", marked ?? "");
  showing.abort();
  showing = new AbortController();
  return showing.signal;
}

function offerMoves(offered) {
  moves.hidden = !offered.length;
  for (const button of moves.children) button.disabled = !offered.includes(button.value);
}

function say(news) {
  output.ariaBusy = null;
  if (status.textContent !== news) status.textContent = news;
}

function remember(name, value) {
  const address = withQuery(location.href, { [name]: value });
  if (value === "") address.searchParams.delete(name);
  history.replaceState(null, "", address);
}

moves.addEventListener("click", ({ target }) => {
  const starts = { start: 0, earlier: earlierStart(), later: laterStart };
  if (target.value === "end") follow();
  else if (target.value in starts) showPart(starts[target.value]);
});
searchForm.addEventListener("submit", (event) => {
  event.preventDefault();
  remember("find", searchForm.elements.find.value);
  search(source, searchForm.elements.find.value);
});
searchForm.addEventListener("input", ({ target }) => target.value || searchForm.requestSubmit());
document.getElementById("log-matches").addEventListener("click", (event) => {
  const link = event.target.closest("[data-offset]");
  if (!link || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  event.currentTarget.querySelector("[aria-current]")?.removeAttribute("aria-current");
  link.ariaCurrent = "true";
  showAround(Number(link.dataset.offset));
});
document.addEventListener("refreshed", openCurrentLog);
openCurrentLog();
