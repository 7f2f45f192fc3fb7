"""English, as the sources have it, and Chinese, from the gettext catalogues in `locales`.

The language belongs to the request, so it lives in a context variable, and macros need not pass it.
"""

import io
from contextvars import ContextVar
from functools import cache
from gettext import GNUTranslations, NullTranslations
from pathlib import Path

from babel.messages.catalog import Catalog
from babel.messages.mofile import write_mo
from babel.messages.pofile import read_po

LANGUAGES = {"en": "English", "zh": "中文"}
LOCALES = Path(__file__).parent / "locales"

language = ContextVar("language", default="en")


def _(text: str, /, **values: object) -> str:
    """As in the templates: `%(name)s` stands for a value, and `%%` for the sign itself."""
    return translations().gettext(text) % values


def ngettext(one: str, many: str, number: int, /, **values: object) -> str:
    return translations().ngettext(one, many, number) % {"num": number, **values}


def pgettext(context: str, text: str, /, **values: object) -> str:
    return translations().pgettext(context, text) % values


def N_(text: str) -> str:  # noqa: N802 - gettext's own name for this
    """Marks a constant for the catalogues. It is translated where it is shown."""
    return text


def translations() -> NullTranslations:
    return _compiled(language.get())


def preferred_language(accept_language: str) -> str:
    """Browsers list the languages in order of preference."""
    wanted = (part.split(";")[0].split("-")[0] for part in accept_language.lower().split(","))
    return next((code for code in map(str.strip, wanted) if code in LANGUAGES), "en")


@cache
def catalogue(code: str) -> Catalog:
    """Each area of the portal has a file, and all share what any of them translates."""
    merged = Catalog(locale=code, fuzzy=False)
    for file in sorted((LOCALES / code).glob("*.po")):
        for message in read_catalogue(file):
            if message.id:
                merged[message.id] = message
    return merged


def read_catalogue(file: Path) -> Catalog:
    with file.open("rb") as content:
        return read_po(content, locale=file.parent.name, charset="utf-8", abort_invalid=True)


@cache
def _compiled(code: str) -> NullTranslations:
    compiled = io.BytesIO()
    write_mo(compiled, catalogue(code))
    compiled.seek(0)
    return GNUTranslations(compiled)
