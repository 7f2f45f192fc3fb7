// A .tar.gz of files that a visitor has chosen, in GNU's format, which allows names of any length.

const BLOCK = 512;
// The same as `pai` gives, so that the same code makes the same archive.
const FIXED_TIME = 946_684_800;
const encoder = new TextEncoder();

// `files` maps each path to its File.
export function pack(files) {
  const parts = [...files].flatMap(([path, file]) => {
    const name = encoder.encode(`${path}\0`);
    const longName = name.length > 100 ? member(encoder.encode("././@LongLink"), "L", new Blob([name])) : [];
    return [...longName, ...member(name, "0", file)];
  });
  const tar = new Blob([...parts, new Uint8Array(2 * BLOCK)]);
  return new Response(tar.stream().pipeThrough(new CompressionStream("gzip"))).blob();
}

function member(name, type, content) {
  const header = new Uint8Array(BLOCK);
  const write = (offset, text) => header.set(encoder.encode(text), offset);
  const octal = (number, digits) => number.toString(8).padStart(digits, "0");
  header.set(name.subarray(0, 100));
  // A browser does not tell which files are programs, so any may be run.
  write(100, [octal(0o755, 7), octal(0, 7), octal(0, 7), octal(content.size, 11), octal(FIXED_TIME, 11)].join("\0"));
  write(148, `        ${type}`);
  write(257, "ustar  ");
  write(148, `${octal(header.reduce((sum, byte) => sum + byte, 0), 6)}\0`);
  return [header, content, new Uint8Array((BLOCK - (content.size % BLOCK)) % BLOCK)];
}
