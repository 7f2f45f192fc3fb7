"""A list of people, as any spreadsheet in any locale saves it.

The delimiter is the one that makes sense of the header. The encoding is never guessed: names are
ASCII, which reads alike in every code page, and a cell that needs more is an error that says so.
"""

import codecs
import csv
import io
import re
import secrets
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from pai_formats.documents.parsing import unfenced
from pai_formats.documents.text import encoding_of, read_bytes, tidy
from pai_formats.problems import PaiError, Problem

MAX_USERS = 1000

# None is easily misread, and no spreadsheet takes a password of these for a number or a formula.
_SYMBOLS = "abcdefghjkmnpqrstuvwxyz23456789"
_DELIMITERS = ",;\t|"
_MOST_TITLE_ROWS = 30
_HEADINGS = {
    **dict.fromkeys(["username", "user", "login"], "username"),
    **dict.fromkeys(["email", "emailaddress", "mail"], "email"),
    **dict.fromkeys(["group", "groups"], "groups"),
    **dict.fromkeys(["virtualcluster", "virtualclusters"], "virtual clusters"),
    "password": "password",
    "admin": "admin",
}
# Excel saves TRUE and FALSE in its own language.
_YES = "yes y x 1 true wahr vrai verdadero verdadeiro vero waar sant sann sand tosi prawda pravda"
_YES += " igaz doğru истина"
_NO = "no n - 0 false falsch faux falso onwaar falskt usann falsk epätosi fałsz nepravda hamis"
_NO += " yanliş ложь"
_BOOLEANS = dict.fromkeys(_YES.split(), True) | dict.fromkeys(["", *_NO.split()], False)

# With the no-break space of the code pages, which is not decoded.
_PADDING = re.compile(
    r"\A[\s\u200b\ufeff\udca0]+|(?<![\s\u200b\ufeff\udca0])[\s\u200b\ufeff\udca0]+\Z"
)
_UNDECODED = re.compile("[\udc80-\udcff]")
_MANGLED = re.compile(r"\d([.,]\d+)?E[+-]\d+|\d+[.,]0+|#N/A|#[^\Wa-z]+[?!]|#{3,}")


@dataclass(frozen=True)
class Person:
    username: str
    password: str = field(default="", repr=False)
    email: str = ""
    is_admin: bool = False
    groups: tuple[str, ...] = ()
    virtual_clusters: tuple[str, ...] = ()
    where: str = field(default="", compare=False)


@dataclass(frozen=True)
class Roster:
    people: list[Person]
    ignored_columns: list[str]
    delimiter: str


def read_roster(path: Path, encoding: str | None = None) -> Roster:
    return parse_roster(read_bytes(path), str(path), encoding)


def parse_roster(content: bytes, source: str, encoding: str | None = None) -> Roster:
    """Reports the faults of all rows. Whether a name or a group will do is the server's to say."""
    text = unfenced(_decode(content, encoding, source))
    delimiter, first_line = _find_header(text, source)
    (where, header), *rows = _rows(text, delimiter, first_line, source)
    columns = _columns(header, where)
    rows = [(where, cells) for where, cells in rows if any(cells) and cells != header]
    if not 0 < len(rows) <= MAX_USERS:
        cause = f"This lists {len(rows):,} people."
        raise PaiError(Problem(cause, f"List 1 to {MAX_USERS:,} below the header.", source))

    people, problems = [], list[Problem]()
    for where, cells in rows:
        try:
            people.append(_person(cells, columns, len(header), where))
        except PaiError as error:
            problems += error.problems
    if problems:
        raise PaiError(*problems)
    ignored = [_shown(name) for name in header if name and _heading(name) is None]
    return Roster(people, ignored, delimiter)


def make_up_password() -> str:
    """79 bits."""
    return "-".join("".join(secrets.choice(_SYMBOLS) for _ in range(4)) for _ in range(4))


def _decode(content: bytes, encoding: str | None, source: str) -> str:
    if content.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
        raise PaiError(Problem("This is a workbook.", "Save it as `CSV UTF-8`.", source))
    marked = encoding_of(content)
    if marked != "utf-8" or content.startswith(codecs.BOM_UTF8):
        encoding = marked
    try:
        return tidy(content.decode(encoding or "utf-8", "surrogateescape"))
    except LookupError:
        fix = "Name one such as cp1252, cp1251, gbk or cp932."
        raise PaiError(Problem(f"There is no encoding {encoding!r}.", fix)) from None
    except UnicodeError:
        cause = f"This is not {encoding} text."
        raise PaiError(Problem(cause, "Save it as `CSV UTF-8`.", source)) from None


def _find_header(text: str, source: str) -> tuple[str, int]:
    """The delimiter, and the header's line. A title, or Excel's `sep=`, may stand above it."""
    for number, line in enumerate(text.split("\n", _MOST_TITLE_ROWS)[:_MOST_TITLE_ROWS], 1):
        for delimiter in sorted(_DELIMITERS, key=line.count, reverse=True):
            if "username" in map(_heading, line.split(delimiter)):
                return delimiter, number
    fix = "Start with a header, such as `username,email,password,groups`."
    raise PaiError(Problem("No column is called `username`.", fix, source))


def _rows(text: str, delimiter: str, first: int, source: str) -> Iterator[tuple[str, list[str]]]:
    text = text.split("\n", first - 1)[-1]
    # Being strict finds a stray quote, which would swallow rows. A space after one is harmless.
    space = " \t".replace(delimiter, "")
    quoted = rf'(?<![^{delimiter}\n])( *+"(?:[^"]++|"")*+")'
    text = re.sub(rf"{quoted}[{space}]*+(?=[{delimiter}\n]|\Z)", r"\1", text)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    where = f"{source}:{first}"
    try:
        for cells in reader:
            yield where, [_clean(cell) for cell in cells]
            where = f"{source}:{first + reader.line_num}"
    except csv.Error:
        fix = 'Close the quote. Inside quotes, write `"` twice.'
        raise PaiError(Problem("A quoted cell does not end as it should.", fix, where)) from None


def _columns(header: list[str], where: str) -> dict[str, int]:
    columns: dict[str, int] = {}
    for index, name in enumerate(header):
        if (heading := _heading(name)) and columns.setdefault(heading, index) != index:
            cause = f"`{_shown(header[columns[heading]])}` and `{_shown(name)}` mean the same."
            raise PaiError(Problem(cause, "Remove or rename one of these columns.", where))
    if "username" not in columns:
        raise PaiError(Problem("The header is inside quotes.", "Give each name a cell.", where))
    return columns


def _person(cells: list[str], columns: dict[str, int], width: int, where: str) -> Person:
    row = {heading: cells[index] for heading, index in columns.items() if index < len(cells)}
    if faults := list(_faults(row, has_too_many=any(cells[width:]))):
        raise PaiError(*(Problem(cause, fix, where) for cause, fix in faults))
    return Person(
        username=row["username"],
        password=row.get("password", ""),
        email=row.get("email", ""),
        is_admin=_BOOLEANS[row.get("admin", "").lower()],
        groups=_names(row.get("groups", "")),
        virtual_clusters=_names(row.get("virtual clusters", "")),
        where=where,
    )


def _faults(row: dict[str, str], *, has_too_many: bool) -> Iterator[tuple[str, str]]:
    """No cell is quoted: in a row that has slipped, any of them may be a password."""
    if has_too_many:
        yield "This row has more cells than the header.", "Put quotes around a cell with a comma."
    if not row.get("username"):
        yield "This row has no user name.", "Fill it in, or remove the row."
    for heading, cell in row.items():
        if _UNDECODED.search(cell):
            fix = "Save the file as `CSV UTF-8`, or name its code page, as in `--encoding cp1252`."
            yield f"The cell under `{heading}` is not UTF-8.", fix
        elif "\0" in cell:
            yield f"The cell under `{heading}` holds a NUL character.", "Type the value again."
        elif heading in ("username", "password") and _MANGLED.fullmatch(cell):
            fix = "Format that column as text, type the value again, and save."
            yield f"The spreadsheet took the {heading} for a number or a formula.", fix
        elif heading == "password" and "\n" in cell:
            yield "The password has a line break.", "Remove it."
        elif heading == "admin" and cell.lower() not in _BOOLEANS:
            yield "The cell under `admin` is neither yes nor no.", "Write `yes`, or leave it empty."


def _heading(cell: str) -> str | None:
    return _HEADINGS.get(re.sub(r"[\W_]", "", cell).lower())


def _clean(cell: str) -> str:
    """Exporters write `="007"`, so that Excel leaves the zeros."""
    cell = _PADDING.sub("", cell)
    return protected[1] if (protected := re.fullmatch(r'="([^"]*)"', cell)) else cell


def _names(cell: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^\s,;|]+", cell))


def _shown(heading: str) -> str:
    return "".join(c if c.isprintable() else "?" for c in heading[:40])
