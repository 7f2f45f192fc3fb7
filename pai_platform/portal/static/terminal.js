// Shows the end of a program's output as plain text. Colour codes are dropped, and a progress bar
// that redraws its line takes up one line.

const KEPT_CHARACTERS = 400_000;
const ESCAPE_SEQUENCE = /\x1b\[[0-?]*[ -/]*[@-~]/g;

export class Terminal {
  isCut = false;
  #decoder = new TextDecoder();
  #unpainted = "";
  #keptCharacters = 0;
  #lastLine = document.createElement("span");
  #isPaintDue = false;

  constructor(element) {
    this.element = element;
    element.replaceChildren(this.#lastLine);
  }

  write(bytes) {
    this.#unpainted += this.#decoder.decode(bytes, { stream: true });
    if (this.#unpainted.length > KEPT_CHARACTERS) {
      this.#unpainted = this.#unpainted.slice(-KEPT_CHARACTERS);
      this.isCut = true;
    }
    if (!this.#isPaintDue) requestAnimationFrame(() => this.#paint());
    this.#isPaintDue = true;
  }

  // Whole lines are added once and never touched again, so that a selection in them lasts.
  #paint() {
    this.#isPaintDue = false;
    if (!this.#lastLine.isConnected) return;
    const { scrollHeight, scrollTop, clientHeight } = this.element;
    const wasAtEnd = scrollHeight - scrollTop - clientHeight < 24;

    const lines = this.#unpainted.split("\n");
    this.#unpainted = lines.pop();
    if (lines.length) this.#add(`${lines.map(asSeen).join("\n")}\n`);
    this.#lastLine.textContent = asSeen(this.#unpainted);
    if (wasAtEnd) this.element.scrollTop = this.element.scrollHeight;
  }

  #add(text) {
    const block = document.createElement("span");
    block.textContent = text;
    this.#lastLine.before(block);
    this.#keptCharacters += text.length;
    while (this.#keptCharacters > KEPT_CHARACTERS && this.element.firstChild !== block) {
      this.#keptCharacters -= this.element.firstChild.textContent.length;
      this.element.firstChild.remove();
      this.isCut = true;
    }
  }
}

export function linesAsSeen(text) {
  return text.split("\n").map(asSeen).join("\n");
}

export function asSeen(line) {
  return line.replace(ESCAPE_SEQUENCE, "").split("\r").findLast(Boolean) ?? "";
}
