// Turns a text area into a small editor: line numbers, faulty lines, indentation, and import.

import { _ } from "./i18n.js";
import { element } from "./ui.js";

export const text = document.getElementById("text");
const gutter = document.getElementById("gutter");
const picker = document.getElementById("file");
const importFailure = document.getElementById("import-failure");

let numberedLines = 0;

// Marks the lines that the page's lists of problems name.
export function markLines() {
  const tone = (link) => (link.closest(".warning") ? "warning" : "bad");
  const links = [...document.querySelectorAll("[data-line]")];
  numberLines(new Map(links.map((link) => [Number(link.dataset.line), tone(link)])));
}

function numberLines(tones = new Map()) {
  numberedLines = text.value.split("\n").length;
  gutter.replaceChildren();
  let plain = "";
  for (let line = 1; line <= numberedLines; line++) {
    if (tones.has(line)) {
      gutter.append(plain, element("mark", { class: tones.get(line) }, line));
      plain = "\n";
    } else {
      plain += `${line}\n`;
    }
  }
  gutter.append(plain);
  gutter.scrollTop = text.scrollTop;
}

function selectLine(number) {
  const lines = text.value.split("\n");
  const start = lines.slice(0, number - 1).reduce((sum, line) => sum + line.length + 1, 0);
  text.focus();
  text.setSelectionRange(start, start + (lines[number - 1]?.length ?? 0));
  const lineHeight = parseFloat(getComputedStyle(text).lineHeight);
  text.scrollTop = number * lineHeight - text.clientHeight / 2;
}

function keepIndentation(event) {
  if (event.key !== "Enter" || event.isComposing) return;
  const before = text.value.slice(0, text.selectionStart);
  const [indentation] = before.slice(before.lastIndexOf("\n") + 1).match(/^ */);
  // Unlike a change of the value, this can be undone.
  if (document.execCommand("insertText", false, `\n${indentation}`)) event.preventDefault();
}

async function importFile(file) {
  const limit = Number(picker.dataset.maxBytes);
  if (file.size > limit) {
    throw new Error(_("It may hold %(limit)s bytes at most.", { limit: limit.toLocaleString("en") }));
  }
  text.value = decode(new Uint8Array(await file.arrayBuffer()));
  document.getElementById("failure")?.remove();
  numberLines();
  text.dispatchEvent(new Event("input"));
}

// Windows editors and PowerShell write UTF-16, and mark it so.
export function decode(bytes) {
  const encoding = { "255,254": "utf-16le", "254,255": "utf-16be" }[bytes.slice(0, 2)] ?? "utf-8";
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch {
    throw new Error(_("It is not text. Save it as UTF-8."));
  }
}

text.addEventListener("input", () => {
  // Once lines have come or gone, the marks would point at the wrong ones.
  if (text.value.split("\n").length !== numberedLines) numberLines();
});
text.addEventListener("keydown", keepIndentation);
text.addEventListener("scroll", () => (gutter.scrollTop = text.scrollTop));
document.getElementById("import")?.addEventListener("click", () => picker.click());
picker?.addEventListener("change", async () => {
  const [file] = picker.files;
  importFailure.hidden = true;
  await importFile(file).catch((error) => {
    importFailure.textContent = `${_("%(name)s was not imported.", { name: file.name })} ${error.message}`;
    importFailure.hidden = false;
  });
  // So that the same file can be chosen again after a change.
  picker.value = "";
});
document.addEventListener("click", (event) => {
  const link = event.target.closest("[data-line]");
  if (!link) return;
  event.preventDefault();
  selectLine(Number(link.dataset.line));
});
markLines();
