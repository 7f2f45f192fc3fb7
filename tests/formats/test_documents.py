import dataclasses
import json
from typing import Any

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, ConfigDict, Field, field_validator

from pai_formats.documents import (
    Text,
    parse_yaml,
    parse_yaml_stream,
    read_text,
    read_yaml,
    validate,
)
from pai_formats.problems import PaiError


class Role(BaseModel):
    model_config = ConfigDict(extra="forbid")
    name: Text
    task_count: int = Field(1, alias="taskCount", ge=1)

    @field_validator("name")
    @classmethod
    def is_not_root(cls, name):
        if name == "root":
            raise ValueError("this name is taken.", "Choose another.")
        return name


class Job(BaseModel):
    model_config = ConfigDict(extra="forbid")
    password: Text = ""
    token_days: int = 1
    roles: list[Role | Text] = []
    by_name: dict[str, Role] = {}
    free: Any = None


def problems_of(text):
    with pytest.raises(PaiError) as raised:
        validate(parse_yaml(text, "f"), Job)
    return raised.value.problems


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_any_way_of_saving_reads_the_same(tmp_path, encoding, line_end):
    file = tmp_path / "f"
    file.write_bytes("a: é\nb: |\n  x\n".replace("\n", line_end).encode(encoding))
    assert read_yaml(file).data == {"a": "é", "b": "x\n"}


def test_unreadable_files_are_named(tmp_path):
    (tmp_path / "latin").write_bytes(b"a: 1\nb: \xe9\n")
    (tmp_path / "large").write_bytes(b"#" * 101)
    expected = {
        "latin": "latin:2: This is not UTF-8",
        "large": "larger",
        "no": "No such",
        "": "fold",
    }
    for name, message in expected.items():
        with pytest.raises(PaiError, match=message):
            read_text(tmp_path / name, 100)


def test_scalars_follow_yaml_1_2():
    text = "[1e-4, no, on, 0123, 0o17, 0x1f, 12:30, 2024-01-01, ~, True, '1', !!str 2, 1_000]"
    assert parse_yaml(text, "f").data == [
        *(1e-4, "no", "on", 123, 15, 31, "12:30", "2024-01-01", None, True, "1", "2", "1_000")
    ]


@pytest.mark.parametrize("typed", ["0123", "no", "1.30", "1e-4", "True", "0x1F", "+5", ".NaN"])
def test_text_fields_keep_what_was_typed(typed):
    text = f"password: {typed}\nroles: [{typed}, name: {typed}]\nby_name: {{1: {{name: {typed}}}}}"
    job = validate(parse_yaml(text, "f"), Job)
    assert [job.password, job.roles[0], job.roles[1].name, job.by_name["1"].name] == [typed] * 4


def test_an_aliased_number_is_text_only_where_text_is_wanted():
    document = parse_yaml("free: &a {name: 1.30}\nroles: [*a]", "f")
    job = validate(document, Job)
    assert (job.free, job.roles[0].name) == ({"name": 1.3}, "1.30")
    assert document.data["roles"] == [{"name": 1.3}]


def test_changed_data_does_not_get_the_old_text():
    document = dataclasses.replace(parse_yaml("password: 007", "f"), data={"password": 8})
    assert validate(document, Job).password == "8"


def test_merges_lines_and_parts():
    document = parse_yaml("a: &a {x: 1, y: 2}\nb:\n  <<: *a\n  y: 3.0\nc:\n  - 1\n  - 2\n", "f")
    assert document.data["b"] == {"x": 1, "y": 3}
    assert [document.where(path) for path in (["b", "y"], ["c", 1], ["b", "z"])] == [
        *("f:4", "f:7", "f:2")
    ]
    assert document.at("b").text(["y"]) == "3.0"
    assert document.at("nothing").data is None


def test_streams_skip_empty_documents():
    assert [part.data for part in parse_yaml_stream("---\n---\na: 1\n---\nb: 2\n---", "f")] == [
        *({"a": 1}, {"b": 2})
    ]


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("free: 1\nroles: []\nfree: 2", 3, "already set on line 1"),
        ("roles:\n\t- a", 2, "tab"),
        ("roles:\n\u00a0\u00a0- a", 2, "no-break space"),
        ("free:\n  a:\u00a01\n  b: 2", 2, "no-break space"),
        ("free:\n  a:\u00a01\n  # Why.\n\n  b: 2", 2, "no-break space"),
        ("free: 1\npassword: !%C0%80", 2, "reads as a tag"),
        ("\n```yaml\nfree: 1\nfree: 2\n```\n", 4, "already set on line 3"),
        ("free: 1\npassword: \u201cabc\u201d", 2, "curly"),
        ("password: 'abc\nfree: 1\n", 1, "never closed"),
        ("free: [1, 2\npassword: a\n", 1, "bracket"),
        ('password: "C:\\users"', 1, "backslash"),
        ("free: 1\n---\nfree: 2", 3, "second YAML document"),
        ("free: 1\npassword: a\0", 2, "control character"),
        ("free: &a [*a]", 1, "no complete"),
        ("free: !!python/object/apply:os.getcwd []", 1, "tag"),
        ("free: {{ name }}", 1, "where a key should"),
        ("free: " + "[" * 100_000, 1, "nested"),
        ("- a", 1, "should be `key: value` lines"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_mistakes_are_explained_at_their_line(text, line, cause):
    (problem,) = problems_of(text)
    assert problem.where == f"f:{line}"
    assert cause in problem.cause


def test_aliases_cannot_multiply_size_or_depth():
    wide = "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 10}]\n" for n in range(12))
    deep = "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(100))
    assert "keys and values" in problems_of("a0: &a0 x\n" + wide)[0].cause
    assert "5 MB" in problems_of(f"a0: &a0 {'x' * 100_000}\n" + wide)[0].cause
    assert "nested" in problems_of("a0: &a0 x\n" + deep)[0].cause


@pytest.mark.parametrize(
    "text",
    [
        *(f"password: {start}hunter2" for start in "*&!@`%[{\"'|>"),
        "password: hunter2: x",
        "password: [hunter2]",
        "password:hunter2",
        "password:hunter2\nfree: 1",
        "password=hunter2: 1",
        "token_days: hunter2",
    ],
)
def test_errors_never_show_a_secret(text):
    assert "hunter2" not in repr(problems_of(text))


def test_every_problem_is_reported_once_in_the_order_of_the_file():
    text = "roles:\n- name: a\n  task_count: 2\n- taskCount: 0\n- name: root\nby_name: 3\nzzz: 1\n"
    assert [(str(problem), problem.fix[:25]) for problem in problems_of(text)] == [
        ("f:3: `roles[0].task_count` is not a known key.", "Did you mean `taskCount`?"),
        ("f:4: `roles[1].name` is missing.", "Add it."),
        (
            "f:4: `roles[1].taskCount` should be greater than or equal to 1, but is 0.",
            "Correct it.",
        ),
        ("f:5: `roles[2].name`: this name is taken.", "Choose another."),
        ("f:6: `by_name` should be `key: value` lines, but is 3.", "Write it as `key: value` "),
        ("f:7: `zzz` is not a known key.", "Remove it. The keys here "),
    ]


@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | st.text('a é"\\\n#'),
        lambda inner: st.lists(inner) | st.dictionaries(st.text("ab: ", max_size=5), inner),
        max_leaves=10,
    )
)
def test_json_reads_as_json(value):
    assert parse_yaml(json.dumps(value, indent="\t"), "f").data == value


@given(st.text("ab:-[]{},&*!|>'\"%@#? \n\t<1"))
def test_any_text_gives_data_or_a_problem_with_a_fix(text):
    try:
        json.dumps(parse_yaml(text, "f").data)
    except PaiError as error:
        assert all(problem.fix and problem.where.startswith("f:") for problem in error.problems)


@pytest.mark.parametrize(
    "content", [b"a\rb\r\xe9", b"a\r\nb\r\n\xe9", "\u4e0a\nb\n".encode("utf-16") + b"\0"]
)
def test_a_wrong_byte_is_placed_whatever_ends_the_lines(tmp_path, content):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(PaiError, match="file:3: This is not UTF"):
        read_text(tmp_path / "file")
