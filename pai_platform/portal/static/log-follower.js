// Follows a log from its tail, and picks up where it left off after any break.

import { _ } from "./i18n.js";
import { Terminal } from "./terminal.js";
import { pause, untilVisible } from "./ui.js";

export const TAIL_BYTES = 200_000;
const RETRY_MS = 2000;

export function withQuery(address, query) {
  const url = new URL(address, location.href);
  for (const [name, value] of Object.entries(query)) url.searchParams.set(name, value);
  return url;
}

export class Follower {
  offset = -TAIL_BYTES;
  // Whether the server tells where its answer begins. If not, only the tail can be had.
  canSeek = false;

  constructor(address, output, stopped, say) {
    Object.assign(this, { address, output, stopped, say });
    this.terminal = new Terminal(output);
  }

  async run() {
    while (!this.stopped.aborted) {
      await untilVisible();
      try {
        await this.readToTheEnd();
        return this.tell(this.offset ? _("The log has ended.") : _("Nothing was printed."));
      } catch (error) {
        if (error.name === "AbortError") continue;
        this.tell(_("The log cannot be read just now. Trying again…"));
        await pause(RETRY_MS);
      }
    }
  }

  // Hidden tabs hang up, because a browser opens only six connections to one server.
  async readToTheEnd() {
    const connection = new AbortController();
    const hangUp = () => connection.abort();
    document.addEventListener("visibilitychange", hangUp, { signal: connection.signal });
    this.stopped.addEventListener("abort", hangUp, { signal: connection.signal });
    try {
      this.stopped.throwIfAborted();
      const address = withQuery(this.address, { follow: true, offset: this.offset });
      const response = await fetch(address, { signal: connection.signal, redirect: "error" });
      if (!response.ok) throw new Error(response.statusText);
      this.canSeek = response.headers.has("X-Offset");
      if (!this.canSeek) this.terminal = new Terminal(this.output);
      const start = Number(response.headers.get("X-Offset"));
      if (this.offset < 0 && start > 0) this.terminal.isCut = true;
      this.offset = start;
      await this.show(response.body.getReader());
    } finally {
      hangUp();
    }
  }

  async show(reader) {
    for (;;) {
      this.tell(this.offset ? _("Following the log.") : _("Waiting for output…"));
      const { value: bytes, done } = await reader.read();
      if (done) return;
      this.offset += bytes.length;
      this.terminal.write(bytes);
    }
  }

  tell(news) {
    if (this.stopped.aborted) return;
    this.say(this.terminal.isCut ? `${news} ${_("Only its end is shown.")}` : news);
  }
}
