"""All that the pages say is there in Chinese too."""

import json
import re
from collections import defaultdict
from html.parser import HTMLParser

from jinja2 import Environment

from pai_platform.portal import assets
from pai_platform.portal.i18n import LOCALES, catalogue, preferred_language, read_catalogue
from tests.support.catalogues import PLATFORM, sources, strings_in, untranslated

PLACEHOLDER = re.compile(r"%\(\w+\)[sd]|%%|%|</?\w+")
# Not part of an address, which some macros make.
WORD = re.compile(r"(?<![\w/?&-])[A-Za-z][a-z]+")


class BareText(HTMLParser):
    """Finds the words of a template that do not pass through a catalogue."""

    def __init__(self, template):
        super().__init__()
        self.found, self._exempt = [], []
        # A value may be a tag's name, so it has to leave a letter behind.
        blanks = {"variable_begin": "X ", "block_begin": " "}
        tokens = Environment().lex(template)
        self.feed("".join(t if kind == "data" else blanks.get(kind, "") for _, kind, t in tokens))

    def handle_starttag(self, tag, attributes):
        is_exempt = tag in ("code", "pre", "kbd") or ("translate", "no") in attributes
        if not is_exempt:
            for name, value in attributes:
                if name in ("alt", "aria-label", "title", "data-confirm", "data-detail"):
                    self.handle_data(value)
        if tag != "input" and (is_exempt or tag in self._exempt):
            self._exempt.append(tag)

    def handle_endtag(self, tag):
        if tag in self._exempt:
            self._exempt.remove(tag)

    def handle_data(self, text):
        if not self._exempt and WORD.search(text):
            self.found.append(text.strip())


def first(text):
    return text if isinstance(text, str) else text[0]


def test_every_string_has_a_translation():
    missing = {str(file.relative_to(PLATFORM)): untranslated([file]) for file in sources()}
    assert {file: strings for file, strings in missing.items() if strings} == {}


def test_no_template_has_words_of_its_own():
    assert BareText('<p title="Hi there">{{ _("Yes") }} no <code>ls</code></p>').found == [
        "Hi there",
        "X  no",
    ]
    templates = [file for file in sources() if file.suffix == ".html"]
    bare = {str(file.relative_to(PLATFORM)): BareText(file.read_text()).found for file in templates}
    assert {file: words for file, words in bare.items() if words} == {}


def test_a_translation_has_the_values_and_tags_of_its_original():
    for message in filter(lambda message: message.id, catalogue("zh")):
        original = message.id[-1] if message.pluralizable else message.id
        wanted = set(PLACEHOLDER.findall(original))
        assert "%" not in wanted, f"A per cent sign must be doubled: {original}"
        assert set(PLACEHOLDER.findall(first(message.string))) == wanted, original


def test_the_catalogues_agree_and_hold_nothing_unused():
    meanings = defaultdict(set)
    for file in (LOCALES / "zh").glob("*.po"):
        for message in filter(lambda message: message.id, read_catalogue(file)):
            meanings[first(message.id), message.context].add(first(message.string))
    assert {key: texts for key, texts in meanings.items() if len(texts) > 1} == {}
    used = {(first(text), context) for file in sources() for text, context in strings_in(file)}
    assert meanings.keys() - used == set()


def test_scripts_get_their_strings_and_not_the_whole_catalogue():
    sent = json.loads(assets.FILES["messages.zh.js"].decode().partition("=")[2].rstrip(";\n"))
    scripts = [file for file in sources() if file.suffix == ".js"]
    assert {first(text) for file in scripts for text, _ in strings_in(file)} - sent.keys() == set()
    assert "Skip to the content" not in sent


def test_the_browsers_first_language_that_we_have_is_taken():
    for header, code in {
        "zh-CN,zh;q=0.9,en;q=0.8": "zh",
        "de, ZH-tw;q=0.8, en;q=0.5": "zh",
        "en-GB,zh;q=0.5": "en",
        "fr": "en",
        "": "en",
    }.items():
        assert preferred_language(header) == code
