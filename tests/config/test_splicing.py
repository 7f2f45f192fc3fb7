"""However a file is laid out, an edit changes what it is meant to and nothing else."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pai_formats.documents import parse_yaml
from pai_management.config.splicing import CannotSpliceError, append_item, delete, splice

LISTS = [
    ":\t[x, y]\t# Both.",
    ": [x,  # First,\n  y]",
    ": [x  # First.\n  , y]",
    ": [*k, 'é 😀',]",
    ":\n- *k\n- y",
    ":\n  - x\n  # - z\n  -\n    *k",
    ":\n  - x\n  - |\n    y",
]
MAPPINGS = [": {m: x, n: *k}", ":\n  m: x\n  n:\n    *k", ": {m: x,  # One,\n  n: y}"]
SCALARS = [":", ": x\t", ": >-\n  x", ": 'x\n  y'"]
ENDS = st.sampled_from(["", "\n", "\n# The end.\n", "\n...\n", "\nlast: 1\n"])


def layout(value, end):
    text = f"first: {{one: &k x}}\nkey{value}{end}"
    return text, data(text)


def data(text):
    return parse_yaml(text, "file").data


@pytest.mark.parametrize("value", LISTS + SCALARS)
@given(end=ENDS, new=st.sampled_from(["new", None, [], ["p", "1e4"]]))
def test_setting(value, end, new):
    text, before = layout(value, end)
    assert data(splice(text, {"key": new})) == before | {"key": new}


@pytest.mark.parametrize("value", LISTS + MAPPINGS + SCALARS)
@given(end=ENDS)
def test_deleting_a_key(value, end):
    text, before = layout(value, end)
    del before["key"]
    assert data(delete(text, ["key"])) == before


@pytest.mark.parametrize("value", LISTS)
@given(end=ENDS.filter(bool), index=st.integers(0, 1))
def test_changing_a_list(value, end, index):
    text, before = layout(value, end)
    items = before["key"]
    assert data(append_item(text, "key", {"a": 1})) == before | {"key": [*items, {"a": 1}]}
    assert data(delete(text, ["key", index])) == before | {"key": [items[1 - index]]}


@pytest.mark.parametrize("value", MAPPINGS)
@given(end=ENDS)
def test_changing_a_mapping(value, end):
    text, before = layout(value, end)
    assert data(splice(text, {"key": {"o": 1}})) == before | {"key": before["key"] | {"o": 1}}
    assert data(delete(text, ["key", "n"])) == before | {"key": {"m": "x"}}


def test_nothing_is_changed_through_an_alias():
    text = "list: &l [x, y]\nmapping: &m {a: 1}\nsame-list: *l\nsame-mapping: *m\n"
    for edit in (
        lambda: splice(text, {"same-mapping": {"a": 2}}),
        lambda: delete(text, ["same-mapping", "a"]),
        lambda: delete(text, ["same-list", 0]),
        lambda: append_item(text, "same-list", {"a": 1}),
    ):
        with pytest.raises(CannotSpliceError):
            edit()
