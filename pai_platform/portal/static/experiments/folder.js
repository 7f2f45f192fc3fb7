// Uploads the folder of an experiment's code, by the rules of pai_client/experiment_code.py.
// What those leave out is never read, and never leaves this computer.

import { formatNumber } from "../chart/scales.js";
import { decode } from "../editor.js";
import { _, ngettext } from "../i18n.js";
import { fetchJson } from "../ui.js";
import { pack } from "./archive.js";

const IGNORE_FILE = ".detignore";
const SIGN_OF_AN_ENVIRONMENT = /^(.+\/)(pyvenv\.cfg$|conda-meta\/)/;

const picker = document.getElementById("folder");
const status = document.getElementById("code-status");
const failure = document.getElementById("code-failure");
const removal = document.getElementById("remove-code");
const fields = picker.form.elements;
const rules = JSON.parse(picker.dataset.rules);

async function upload(all) {
  const paths = new Map(all.map((file) => [file.webkitRelativePath.replace(/^[^/]*\//, ""), file]));
  const files = await codeAmong(paths);
  const bytes = [...files.values()].reduce((sum, file) => sum + file.size, 0);
  checkLimits(files, bytes);
  const body = await pack(files).catch(() => {
    throw new Error(_("A file could not be read. Choose the folder again."));
  });
  const { sha256 } = await fetchJson("/experiments/code", { method: "POST", body });
  const folder = all[0].webkitRelativePath.split("/")[0];
  const summary = { folder, size: formatNumber(bytes, "bytes"), ignored: paths.size - files.size };
  const about = ngettext("%(folder)s: %(num)s file of %(size)s, %(ignored)s left out", "%(folder)s: %(num)s files of %(size)s, %(ignored)s left out", files.size, summary);
  setCode(sha256, about);
}

async function codeAmong(paths) {
  const own = paths.has(IGNORE_FILE) ? decode(new Uint8Array(await paths.get(IGNORE_FILE).arrayBuffer())) : "";
  const ignored = (await ignoreLibrary())({ ignorecase: false, allowRelativePaths: true }).add(rules.builtIn).add(own);
  const environments = [...new Set([...paths.keys()].flatMap((path) => SIGN_OF_AN_ENVIRONMENT.exec(path)?.[1] ?? []))];
  const isCode = (path) => !environments.some((folder) => path.startsWith(folder)) && !ignored.ignores(path);
  return new Map([...paths.keys()].filter(isCode).sort().map((path) => [path, paths.get(path)]));
}

// It is written for Node, and so hands itself over through `module`.
async function ignoreLibrary() {
  globalThis.module ??= {};
  await import("/libraries/ignore@7.0.18/index.js");
  return globalThis.module.exports;
}

function checkLimits(files, bytes) {
  const fix = _("List data, models and the like in a .detignore file, which is written like .gitignore.");
  if (!files.size) throw new Error(_("Every file of this folder is left out."));
  if (files.size > rules.maxFiles) {
    throw new Error(`${_("The code has over %(limit)s files.", { limit: formatNumber(rules.maxFiles) })} ${fix}`);
  }
  if (bytes > rules.maxBytes) {
    const largest = [...files].sort(([, one], [, other]) => other.size - one.size).slice(0, 5);
    const lines = largest.map(([path, file]) => `\n${path} (${formatNumber(file.size, "bytes")})`);
    const cause = _("The code is over %(limit)s.", { limit: formatNumber(rules.maxBytes, "bytes") });
    throw new Error(`${cause} ${fix}${lines.join("")}`);
  }
}

function setCode(sha256, about) {
  [fields.code.value, fields.about.value, fields.fork.value] = [sha256, about, ""];
  showCode();
}

function showCode(isUploading = false) {
  status.textContent = isUploading ? _("Uploading…") : fields.about.value || status.dataset.none;
  removal.hidden = isUploading || !fields.about.value;
  for (const button of picker.form.querySelectorAll(".needs-code")) button.disabled = isUploading;
}

document.getElementById("choose-folder").addEventListener("click", () => picker.click());
removal.addEventListener("click", () => setCode("", ""));
picker.addEventListener("change", async () => {
  failure.hidden = true;
  showCode(true);
  await upload([...picker.files]).catch((error) => {
    failure.textContent = error.message;
    failure.hidden = false;
  });
  showCode();
  // So that the same folder can be chosen again after a change.
  picker.value = "";
});
