import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pai_formats.checkpoints import MAX_BYTES, MAX_FILES, check_files, check_metadata
from pai_formats.metrics import (
    MAX_BATCH_POINTS,
    MAX_LINE_BYTES,
    Report,
    checked_report,
    in_batches,
    printed_reports,
    to_json,
)
from pai_formats.problems import PaiError


@given(st.floats())
def test_every_number_survives_strict_json(value):
    assert repr(float(json.loads(json.dumps(to_json(value), allow_nan=False)))) == repr(value)


def test_the_numbers_of_numpy_are_numbers():
    values = {"a": np.float32(0.5), "b": np.array([2]), "c": True}
    assert checked_report("g", np.int64(3), values) == ("g", 3, {"a": 0.5, "b": 2, "c": 1})


@pytest.mark.parametrize(
    ("step", "values", "words"),
    [
        (-1, {"loss": 1}, "-1 is not a step"),
        (0.5, {"loss": 1}, "0.5 is not a step"),
        (math.nan, {"loss": 1}, "nan is not a step"),
        (2**63, {"loss": 1}, "is not a step"),
        ({"loss": 1}, 3, "are not names with numbers"),
        (1, {"loss": np.zeros(3)}, "'loss' is array.*not one number"),
        (1, {"loss": None}, "'loss' is None"),
        (1, {"loss": 10**400}, "not one number"),
        (1, {"": 1}, "cannot name"),
        (1, {"x" * 201: 1}, "cannot name"),
        (1, {"a\0\x1b[2J": 1}, "cannot name"),
        (1, {"\ud800": 1}, "cannot name"),
        (1, {7: 1}, "cannot name"),
    ],
)
def test_a_bad_report_is_refused_in_words(step, values, words):
    with pytest.raises(PaiError, match=words):
        checked_report("training", step, values)


@pytest.mark.parametrize(
    "line",
    [
        b'PAI_METRICS {"step": 2, "validation": {"loss": Infinity}}',
        b'INFO:root:PAI_METRICS   {"validation": {"loss": "inf"}, "step": 2.0}\x1b[0m \r\n',
    ],
)
def test_a_printed_line_may_be_wrapped_by_a_logger(line):
    assert printed_reports(line) == [("validation", 2, {"loss": math.inf})]


@pytest.mark.parametrize(
    "text",
    [
        b"",
        b"[]",
        b"3",
        b'"step"',
        b"{'step': 1}",
        b'{"loss": 1}',
        b'{"step": 1, "loss": 1}',
        b"\xff",
    ]
    + [pytest.param(b"[" * size, id=f"nested {size}") for size in (50_000, MAX_LINE_BYTES)],
)
def test_a_bad_printed_line_is_refused_with_an_example(text):
    with pytest.raises(PaiError) as refusal:
        printed_reports(b"PAI_METRICS " + text)
    assert '{"' in refusal.value.problems[0].fix


def test_batches_keep_the_order_and_the_limit():
    reports = [Report("g", step, dict.fromkeys("abc", 1.0)) for step in range(4000)]
    batches = list(in_batches(reports))
    assert [report for batch in batches for report in batch] == reports
    assert len(batches) == 3
    assert max(3 * len(batch) for batch in batches) <= MAX_BATCH_POINTS


@pytest.mark.parametrize(
    "path", ["", ".", "../x", "a/../../x", "/x", "a//b", "a/", "..\\x", "C:x", "a\nb", "é" * 128]
)
def test_no_path_leads_out_of_a_checkpoint(path):
    with pytest.raises(PaiError, match="cannot be a file"):
        check_files([("model", 1), (path, 1)])


@pytest.mark.parametrize(
    ("sizes", "words"),
    [
        ([], "no files"),
        ([("a", 1), ("a", 1)], "'a' twice"),
        ([("a", 1), ("a.b", 1), ("a/b", 1)], "'a' twice"),
        ([("a", MAX_BYTES), ("b", 1)], "larger than 100 GiB"),
        ([(str(n), 0) for n in range(MAX_FILES + 1)], "more than 10,000 files"),
    ],
)
def test_a_checkpoint_that_could_not_be_restored_is_refused(sizes, words):
    with pytest.raises(PaiError, match=words):
        check_files(sizes)


def test_the_names_that_frameworks_use_are_fine():
    check_files([(name, 1) for name in (".metadata", "..a", "d/1.0", "loss=0.3 é:1", "a", "a.b")])


@pytest.mark.parametrize("value", [math.nan, object(), "x" * 70_000], ids=type)
def test_metadata_is_small_json(value):
    with pytest.raises(PaiError, match="metadata"):
        check_metadata({"note": value})
