// Follows the log that the page's Download link names. It opens at the tail, and picks up where
// it left off after any break.

import { pause, untilVisible } from "./live.js";
import { Terminal } from "./terminal.js";

const TAIL_BYTES = 200_000;
const RETRY_MS = 2000;

const status = document.getElementById("log-status");
let following = { address: null, stop: new AbortController() };

// A job that is retried has a new log.
function followCurrentLog() {
  const address = document.getElementById("download").href;
  if (address === following.address) return;
  following.stop.abort();
  following = { address, stop: new AbortController() };
  new Follower(address, following.stop.signal).run();
}

class Follower {
  constructor(address, stopped) {
    this.address = address;
    this.stopped = stopped;
    this.terminal = new Terminal(document.getElementById("output"));
    this.offset = -TAIL_BYTES;
  }

  async run() {
    while (!this.stopped.aborted) {
      await untilVisible();
      try {
        await this.readToTheEnd();
        return this.say(this.offset ? "The log has ended." : "The task printed nothing.");
      } catch (error) {
        if (error.name === "AbortError") continue;
        this.say("The log cannot be read just now. Trying again…");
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
      const address = `${this.address}&follow=true&offset=${this.offset}`;
      const response = await fetch(address, { signal: connection.signal, redirect: "error" });
      if (!response.ok) throw new Error(response.statusText);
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
      this.say(this.offset ? "Following the log." : "Waiting for output…");
      const { value: bytes, done } = await reader.read();
      if (done) return;
      this.offset += bytes.length;
      this.terminal.write(bytes);
    }
  }

  say(news) {
    const text = this.terminal.isCut ? `${news} Only its end is shown: download it for all.` : news;
    if (status.textContent !== text) status.textContent = text;
  }
}

document.addEventListener("refreshed", followCurrentLog);
followCurrentLog();
