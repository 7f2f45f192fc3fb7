"""Taking secrets out of text and data: those that we know, and whatever looks like one."""

import base64
import hmac
import html
import json
import re
import secrets
import shlex
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from urllib.parse import quote, quote_plus, unquote

REMOVED = "[removed]"

# A shorter one is removed only where it stands alone, or it would riddle every log.
_SHORT = 6
_SECRET_NAME = (
    r"(?:pass(?:word|wd|phrase)|secret|token|credentials?|authorization|cookie"
    r"|(?:api|access|private|secret|signing)[-_]?key|key-data|(?:webhook|heartbeat)[-_]?url)"
)
_SECRET_KEY = re.compile(rf"(?i){_SECRET_NAME}$")
_VALUES = (
    r"""\\+"([^"\n]+?)\\+\"""",  # In JSON that is quoted in turn.
    r'"((?:\\.|[^"\\\n])+)',
    r"'((?:''|[^'\n])+)",
    r"""((?:Bearer |Basic )?[^\s&"'][^\s&]*)""",
)
# Of each match, the last group goes.
_PATTERNS = (
    r"-----BEGIN [A-Z ]*PRIVATE KEY-----([\s\S]{0,16000}?)(?=-----END|\Z)",
    r"""://([^\s/"']{1,500})@""",
    r"(?:[Bb]earer|Basic) ([\w.~+/=-]{8,})",
    rf"""(?i){_SECRET_NAME}\\*["']? ?(?:[=:]|%3D) ?(?:{"|".join(_VALUES)})""",
    rf"(?i)--[\w-]{{0,40}}{_SECRET_NAME} ([^\s-]\S*)",
    r"(eyJ[\w-]{5,}\.[\w-]{5,}\.[\w-]*)",
    r"\.(?<=\b[a-z0-9]{6}\.)(?=[a-z]*\d)([a-z0-9]{16})\b",  # kubeadm's tokens.
    r"(\$(?:2[aby]|argon2\w+)\$[\w./+$=,]{20,})",
    r"AGE-SECRET-KEY-(\w+)",
    r"A[KS]IA([A-Z0-9]{16})",
)
_HEXADECIMAL = re.compile(r"(?<![0-9a-f])(?<!sha256:)[0-9a-f]{24,}")
_BASE64 = re.compile(r"(?:[A-Za-z0-9+/_-]|%2[BFbf]){32,}=*")  # Also as it is in a URL.


class Redactor:
    def __init__(self, known: Iterable[str]) -> None:
        values = {
            each for secret in known for each in (secret, *secret.splitlines()) if each.strip()
        }
        spellings = {each for value in values for each in _spellings(value) if len(each) >= _SHORT}
        patterns = (
            *(f"({re.escape(spelling)})" for spelling in spellings),
            *(rf"(?<![\w-])({re.escape(each)})(?![\w-])" for each in values if len(each) < _SHORT),
            *_PATTERNS,
        )
        self._patterns = [re.compile(pattern) for pattern in patterns]
        self._key = secrets.token_bytes(16)

    def text(self, text: str) -> str:
        # All are looked for in the original: taking one out could disguise its neighbour.
        matches = (match for pattern in self._patterns for match in pattern.finditer(text))
        spans = [match.span(match.lastindex or 0) for match in matches]
        spans += [run.span() for run in _BASE64.finditer(text) if _looks_random(unquote(run[0]))]
        kept: list[str] = []
        position = 0
        for start, end in sorted(spans):
            if start > position or not kept:
                kept.append(text[position:start])
            position = max(position, end)
        return _HEXADECIMAL.sub(self._alias, REMOVED.join([*kept, text[position:]]))

    def data(self, data: object) -> object:
        """Of JSON's kinds. Its shape stays, so that it can still be parsed."""
        if isinstance(data, Mapping):
            # As in a container's environment.
            hides_value = _SECRET_KEY.search(str(data.get("name", "")))
            return {
                self.text(str(key)): REMOVED
                if _is_secret(key, value) or (hides_value and key == "value")
                else self.data(value)
                for key, value in data.items()
            }
        if isinstance(data, list | tuple):
            return [self.data(each) for each in data]
        return data if isinstance(data, bool | int | float | None) else self.text(str(data))

    def _alias(self, run: re.Match[str]) -> str:
        """Generated secrets look like containers' ids, and those are needed to follow a log."""
        return f"[hex-{hmac.digest(self._key, run[0].encode(), 'sha256').hex()[:10]}]"


def _is_secret(key: object, value: object) -> bool:
    is_plain = not isinstance(value, Mapping | list | bool | None)
    return is_plain and bool(_SECRET_KEY.search(str(key)))


def _spellings(value: str) -> Iterator[str]:
    raw, in_json = value.encode(), json.dumps(value)[1:-1]
    yield from (value, quote(value), quote(value, safe=""), quote_plus(value), raw.hex())
    yield from (in_json, json.dumps(in_json)[1:-1], json.dumps(value, ensure_ascii=False)[1:-1])
    yield re.sub("[<>&]", lambda sign: f"\\u{ord(sign[0]):04x}", in_json)  # Go's JSON.
    yield from (html.escape(value), html.escape(value, quote=False), repr(value)[1:-1])
    yield from (shlex.quote(value).strip("'"), value.replace("'", "''"))
    # Base64 depends on what comes before, as in `user:password`. The mixed ends are left off.
    for offset, start in enumerate((0, 2, 3)):
        end = (offset + len(raw)) * 8 // 6
        for encode in (base64.b64encode, base64.urlsafe_b64encode):
            yield encode(bytes(offset) + raw).decode()[start:end]


def _looks_random(run: str) -> bool:
    """Names and paths have few capitals, and keep to one kind of character for a while."""
    kinds = [(sign.isupper(), sign.isdigit()) for sign in run if sign.isalnum()]
    capitals = sum(is_upper for is_upper, _ in kinds)
    changes = sum(this != following for this, following in pairwise(kinds))
    is_restless = capitals > 0.1 * len(kinds) and changes > 0.4 * len(kinds)
    return is_restless or (capitals > 0.25 * len(kinds) and changes > 0.2 * len(kinds))
