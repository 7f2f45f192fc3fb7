import subprocess

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from pai_formats.problems import PaiError
from pai_management.services.templates import Templates


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("templates")


def parse(folder, source, **variables):
    (folder / "t.yaml.j2").write_text(source)
    return Templates([folder], variables).documents("t.yaml.j2")


@given(st.text())
@example('x"\n---\nkind: Pod # {{ 7 }}')
@example("no")
@example("0123")
def test_text_stays_text_wherever_it_is_put(folder, value):
    source = """
{% macro inner(x) %}
macro: {{ x }}
{% endmacro %}
alone: {{ v }}
within: a-{{ v }}-b
quoted: ["{{ v }}", '<{{ v }}>']
keyed: { k{{ v }}: 1 }
{{ inner(v) }}
"""
    assert parse(folder, source, v=value) == [
        {
            "alone": value,
            "within": f"a-{value}-b",
            "quoted": [value, f"<{value}>"],
            "keyed": {f"k{value}": 1},
            "macro": value,
        }
    ]


def test_a_value_alone_keeps_its_type_and_in_quotes_becomes_text(folder):
    source = 'port: {{ port }}\ntext: "{{ port }}"\nlist: {{ items }}\nday: 2030-01-02\n'
    assert parse(folder, source, port=80, items=(True, None)) == [
        {"port": 80, "text": "80", "list": [True, None], "day": "2030-01-02"}
    ]


@pytest.mark.parametrize("use", ["{{ nope }}", "{{ [{'a': nope}] }}", "{{ nope | tojson }}"])
def test_an_undefined_variable_is_named_at_its_line(folder, use):
    with pytest.raises(PaiError, match=r"t\.yaml\.j2:2: 'nope' is undefined"):
        parse(folder, f"a: 1\nb: {use}\n")


@pytest.mark.parametrize("source", ["a: 1\n{% if %}\n", "a: 1\nb: c: d\n"])
def test_bad_syntax_is_named_at_its_line(folder, source):
    with pytest.raises(PaiError, match=r"t\.yaml\.j2:2: "):
        parse(folder, source)


def test_a_value_inside_a_block_of_text_is_refused(folder):
    with pytest.raises(PaiError, match="inside a block of text"):
        parse(folder, "script: |\n  echo {{ v }}\n", v="$(id)")


def test_a_shell_script_gets_each_value_as_one_word(folder):
    value = "it's $(echo no) `echo no` \\ *"
    (folder / "run.sh.j2").write_text("printf %s {{ v }}")
    (script,) = parse(folder, "{{ text('run.sh.j2') }}", v=value)
    assert subprocess.check_output(["sh", "-c", script], text=True) == value


def test_any_other_syntax_takes_plain_words_only(folder):
    (folder / "server.conf.j2").write_text("listen {{ v }};")
    assert parse(folder, "{{ text('server.conf.j2') }}", v=80) == ["listen 80;"]
    with pytest.raises(PaiError, match=r"server\.conf\.j2:1: .*only letters"):
        parse(folder, "{{ text('server.conf.j2') }}", v="80; root /")


def test_a_missing_file_is_named(folder):
    with pytest.raises(PaiError, match="no file 'absent'"):
        parse(folder, "{{ file('absent') }}")
