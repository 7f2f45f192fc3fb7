// Keeps the form and the job file in step. The portal does the reading and the writing, with the
// same code that will judge the file.

import { markLines, text } from "./editor.js";
import { element, fetchJson, pause } from "./ui.js";

const TYPING_MS = 250;

const file = document.getElementById("job-file");
const fields = document.getElementById("fields");
const findings = document.getElementById("findings");

const changes = new Map();
let areFieldsStale = false;
let catchingUp = null;

function catchUp() {
  fields.ariaBusy = "true";
  catchingUp ??= exchangeAll().finally(() => (catchingUp = fields.ariaBusy = null));
  return catchingUp;
}

// Resolves to whether the file now holds all that was typed.
async function exchangeAll() {
  await pause(TYPING_MS);
  try {
    while (changes.size || areFieldsStale) await exchange();
    return true;
  } catch (error) {
    findings.replaceChildren(element("p", { class: "notice warning" }, error.message));
    return false;
  }
}

async function exchange() {
  const sent = text.value;
  const [field = "", value = ""] = changes.entries().next().value ?? [];
  const body = new URLSearchParams({ text: sent, field, value, choices: fields.dataset.choices });
  const answer = await fetchJson("/submit/form", { method: "POST", body });
  if (text.value !== sent) return pause(TYPING_MS);

  if (changes.get(field) === value) changes.delete(field);
  if (answer.text !== sent) text.value = answer.text;
  const control = fields.elements[field];
  control?.setCustomValidity(answer.refusal);
  if (answer.refusal) control.reportValidity();
  findings.innerHTML = answer.findings;
  markLines();
  fields.disabled = !answer.fields;
  if (areFieldsStale && !changes.size) {
    areFieldsStale = false;
    if (answer.fields) showFields(answer.fields);
  }
}

function showFields(html) {
  const { name, selectionStart, selectionEnd } = fields.querySelector(":focus") ?? {};
  fields.innerHTML = html;
  if (!name) return;
  const twin = fields.elements[name] ?? fields.elements["add-role"];
  twin?.focus({ preventScroll: true });
  if (Number.isInteger(selectionStart)) twin?.setSelectionRange?.(selectionStart, selectionEnd);
}

function change(control) {
  document.getElementById("failure")?.remove();
  if (control !== text) changes.set(control.name, control.value);
  areFieldsStale ||= control === text || control.matches("button");
  catchUp();
}

async function isUpToDate() {
  const isInStep = !changes.size || (await catchUp());
  return isInStep && [...fields.elements].every((control) => control.reportValidity());
}

async function exportFile() {
  if (!(await isUpToDate())) return;
  const ending = /^\s*[{/]/.test(text.value) ? "json" : "yaml";
  const href = URL.createObjectURL(new Blob([text.value]));
  element("a", { href, download: `${fields.elements.name?.value || "job"}.${ending}` }).click();
  URL.revokeObjectURL(href);
}

text.addEventListener("input", () => change(text));
fields.addEventListener("input", ({ target }) => change(target));
fields.addEventListener("click", ({ target }) => target.closest("button") && change(target.closest("button")));
document.getElementById("export").addEventListener("click", exportFile);
file.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (await isUpToDate()) file.submit();
});
