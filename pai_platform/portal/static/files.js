// Uploads files into the folder, one after another and each in parts, and fills in the renaming.

import { _ } from "./i18n.js";
import { showLocalTimes } from "./times.js";
import { confirm, element, fetchJson } from "./ui.js";

const picker = document.getElementById("picker");
const uploads = document.getElementById("uploads");
const folder = picker.dataset.folder.replace(/\/$/, "");

let queue = Promise.resolve();
let unfinished = 0;

function enqueue(files) {
  for (const file of files) {
    const upload = new Upload(file);
    uploads.append(upload.row);
    uploads.hidden = false;
    unfinished++;
    queue = queue.then(() => upload.run()).then(() => --unfinished || showListingAgain());
  }
}

class Upload {
  #cancelling = new AbortController();
  #cancel = element("button", { type: "button", class: "quiet small" }, _("Cancel"));
  #status = element("span", { role: "status" }, _("Waiting…"));

  constructor(file) {
    this.file = file;
    this.bar = element("progress", { max: file.size || 1, value: 0, "aria-label": file.name });
    this.row = element("li", {}, element("span", {}, file.name), this.#status, this.bar, this.#cancel);
    this.#cancel.addEventListener("click", () => this.#cancelling.abort());
  }

  async run() {
    try {
      await this.#send();
      this.#end(_("Uploaded"), "good");
    } catch (error) {
      if (this.#cancelling.signal.aborted) this.#end(_("Not uploaded"), "");
      else this.#end(error.message, "bad");
    }
  }

  // The same file has the same name for its content, so a second try goes on from the first.
  async #send() {
    const { name, size, lastModified } = this.file;
    const { signal } = this.#cancelling;
    const query = { path: `${folder}/${name}`, upload: `${size}-${lastModified}` };
    const address = (more) => `/files/upload?${new URLSearchParams({ ...query, ...more })}`;
    await this.file.slice(0, 1).arrayBuffer().catch(() => {
      throw new Error(_("It cannot be read. Upload a folder's files, or use pai fs put."));
    });
    let { received: offset, partBytes, exists } = await fetchJson(address({ size }), { signal });
    if (exists && !(await confirm(_("Replace %(name)s?", { name }), { label: _("Replace") }))) {
      this.#cancelling.abort();
    }
    this.#status.textContent = _("Uploading…");
    for (let isFirst = !offset; isFirst || offset < size; isFirst = false) {
      signal.throwIfAborted();
      const part = this.file.slice(offset, offset + partBytes);
      await this.#sendPart(address({ offset }), part, offset);
      offset += part.size;
    }
    await fetchJson(address({ size }), { method: "POST", signal });
  }

  // `fetch` does not tell how far it has come.
  #sendPart(address, part, offset) {
    const request = new XMLHttpRequest();
    request.open("PATCH", address);
    request.setRequestHeader("Accept", "application/json");
    request.responseType = "json";
    request.upload.onprogress = ({ loaded }) => (this.bar.value = offset + loaded);
    this.#cancelling.signal.onabort = () => request.abort();
    request.send(part);
    return new Promise((resolve, reject) => {
      request.onloadend = () => {
        if (request.status === 200) return resolve();
        reject(new Error(request.response?.message ?? _("The connection broke. Upload it again to go on from there.")));
      };
    });
  }

  #end(news, tone) {
    Object.assign(this.#status, { textContent: news, className: tone });
    this.bar.remove();
    this.#cancel.remove();
  }
}

async function showListingAgain() {
  const response = await fetch(`/files?${new URLSearchParams({ path: picker.dataset.folder })}`).catch(() => null);
  if (!response?.ok) return;
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const part of page.querySelectorAll("#listing, .quota")) {
    document.querySelector(part.id ? "#listing" : ".quota").replaceWith(part);
  }
  showLocalTimes(document);
}

function whenFilesAreDragged(type, act) {
  document.addEventListener(type, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("is-drop-target", type === "dragover");
    act?.(event.dataTransfer.files);
  });
}

whenFilesAreDragged("dragover");
whenFilesAreDragged("dragleave");
whenFilesAreDragged("drop", enqueue);
document.getElementById("upload").addEventListener("click", () => picker.click());
picker.addEventListener("change", () => {
  enqueue(picker.files);
  picker.value = "";
});
addEventListener("beforeunload", (event) => unfinished && event.preventDefault());
document.addEventListener("click", ({ target }) => {
  const button = target.closest("[data-opens=rename]");
  const { elements } = document.querySelector("#rename form");
  if (button) elements.old.value = elements.name.value = button.value;
});
