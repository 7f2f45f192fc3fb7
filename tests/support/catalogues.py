"""The strings of the portal's sources that its Chinese catalogues lack.

    python -m tests.support.catalogues [PATH...]

prints them, ready to be filled in.
"""

import json
import sys
from pathlib import Path
from typing import NamedTuple

from babel.messages.extract import DEFAULT_KEYWORDS, extract_from_file

from pai_platform.portal.i18n import catalogue

PLATFORM = Path(__file__).parents[2] / "pai_platform"
EXTRACTORS = {".py": "python", ".js": "javascript", ".html": "jinja2.ext:babel_extract"}
OPTIONS = {"newstyle_gettext": "true", "silent": "false", "parse_template_string": True}


class Wanted(NamedTuple):
    text: str | tuple[str, str]
    """Or the singular and the plural."""
    context: str | None

    def as_entry(self):
        one, *many = [self.text] if isinstance(self.text, str) else self.text
        lines = [("msgctxt", self.context)] if self.context else []
        lines += [("msgid", one), *(("msgid_plural", text) for text in many)]
        lines += [("msgstr[0]" if many else "msgstr", "")]
        return "".join(f"{key} {json.dumps(text, ensure_ascii=False)}\n" for key, text in lines)


def sources(*paths):
    paths = paths or (PLATFORM / "portal", PLATFORM / "dashboard")
    files = (file for path in paths for file in [path, *sorted(path.rglob("*"))])
    return [file for file in files if file.suffix in EXTRACTORS]


def strings_in(file):
    found = extract_from_file(EXTRACTORS[file.suffix], file, DEFAULT_KEYWORDS, options=OPTIONS)
    return [Wanted(text, context) for _, text, _, context in found]


def untranslated(files):
    wanted = dict.fromkeys(string for file in files for string in strings_in(file))
    return [string for string in wanted if not _is_translated(string)]


def _is_translated(wanted):
    message = catalogue("zh").get(wanted.text, wanted.context)
    if message is None or message.pluralizable == isinstance(wanted.text, str):
        return False
    return bool(message.string[0] if message.pluralizable else message.string)


if __name__ == "__main__":
    for string in untranslated(sources(*map(Path, sys.argv[1:]))):
        print(string.as_entry())
