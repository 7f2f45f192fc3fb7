// Turns the job file's text area into a small editor: line numbers, faulty lines, and import.

const text = document.getElementById("text");
const gutter = document.getElementById("gutter");
const picker = document.getElementById("file");
const importFailure = document.getElementById("import-failure");
const problemLinks = [...document.querySelectorAll("[data-line]")];

let numberedLines = 0;
let faultyLines = new Set(problemLinks.map((link) => Number(link.dataset.line)));

function numberLines() {
  const count = text.value.split("\n").length;
  if (count === numberedLines) return;
  // Once lines have come or gone, the marks would point at the wrong ones.
  if (numberedLines) faultyLines = new Set();
  numberedLines = count;
  gutter.replaceChildren();
  let plain = "";
  for (let line = 1; line <= count; line++) {
    if (faultyLines.has(line)) {
      gutter.append(plain, Object.assign(document.createElement("mark"), { textContent: line }));
      plain = "\n";
    } else {
      plain += `${line}\n`;
    }
  }
  gutter.append(plain);
}

function selectLine(number) {
  const lines = text.value.split("\n");
  const start = lines.slice(0, number - 1).reduce((sum, line) => sum + line.length + 1, 0);
  text.focus();
  text.setSelectionRange(start, start + (lines[number - 1]?.length ?? 0));
  const lineHeight = parseFloat(getComputedStyle(text).lineHeight);
  text.scrollTop = number * lineHeight - text.clientHeight / 2;
}

async function importFile(file) {
  const limit = Number(picker.dataset.maxBytes);
  if (file.size > limit) {
    throw new Error(`A job file may hold ${limit.toLocaleString("en")} bytes at most.`);
  }
  text.value = decode(new Uint8Array(await file.arrayBuffer()));
  document.getElementById("failure")?.remove();
  numberedLines = -1;
  numberLines();
}

// Windows editors and PowerShell write UTF-16, and mark it so.
function decode(bytes) {
  const encoding = { "255,254": "utf-16le", "254,255": "utf-16be" }[bytes.slice(0, 2)] ?? "utf-8";
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch {
    throw new Error("It is not text. Save it as UTF-8.");
  }
}

text.addEventListener("input", numberLines);
text.addEventListener("scroll", () => (gutter.scrollTop = text.scrollTop));
document.getElementById("import").addEventListener("click", () => picker.click());
picker.addEventListener("change", async () => {
  const [file] = picker.files;
  importFailure.hidden = true;
  await importFile(file).catch((error) => {
    importFailure.textContent = `${file.name} was not imported. ${error.message}`;
    importFailure.hidden = false;
  });
  // So that the same file can be chosen again after a change.
  picker.value = "";
});
for (const link of problemLinks) {
  link.addEventListener("click", (event) => {
    event.preventDefault();
    selectLine(Number(link.dataset.line));
  });
}
numberLines();
