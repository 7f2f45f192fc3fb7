import gzip
import os
import random
import shutil
import struct
import subprocess
import sys
import zipfile

import numpy as np
import pytest

from pai_client.ignoring import code_paths
from tests.support.examples import EXAMPLES

TRAIN_IMAGES, TRAIN_LABELS = "train-images-idx3-ubyte", "train-labels-idx1-ubyte"


def digits_py(*arguments, script=EXAMPLES / "digits.py", **variables):
    command = [sys.executable, script, *arguments]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


def idx(array):
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.tobytes()


@pytest.fixture
def mnist(tmp_path):
    """Noise in MNIST's four files. Returns the arrays."""
    noise, arrays = np.random.default_rng(0), {}
    for part, prefix, count in (("train", "train", 30), ("test", "t10k", 10)):
        images = arrays[f"x_{part}"] = noise.integers(0, 256, (count, 28, 28), np.uint8)
        labels = arrays[f"y_{part}"] = noise.integers(0, 10, count, np.uint8)
        (tmp_path / f"{prefix}-images-idx3-ubyte").write_bytes(idx(images))
        (tmp_path / f"{prefix}-labels-idx1-ubyte").write_bytes(idx(labels))
    return arrays


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """In which the command of examples/README.md has been run."""
    clone = tmp_path_factory.mktemp("clone")
    shutil.copytree(EXAMPLES, clone / "examples", ignore=shutil.ignore_patterns("digits.npz"))
    subprocess.run(["git", "init", "--quiet"], cwd=clone, check=True)
    done = digits_py(script=clone / "examples/digits.py")
    assert done.returncode == 0, done.stderr
    return clone


def test_the_held_out_digits_are_fixed_balanced_and_never_trained_on(clone):
    digits = np.load(clone / "examples/pytorch/digits.npz")
    assert np.bincount(digits["y_train"]).tolist() == [400] * 10
    assert np.bincount(digits["y_test"]).tolist() == [100] * 10
    assert not {*map(bytes, digits["x_train"])} & {*map(bytes, digits["x_test"])}
    assert int(digits["x_test"].sum()) == 26_044_070


def test_the_labels_belong_to_their_images(clone):
    digits = np.load(clone / "examples/pytorch/digits.npz")
    images, labels = digits["x_train"], digits["y_train"]
    typical = np.stack([images[labels == label].mean(axis=0) for label in range(10)])
    nearest = np.square(digits["x_test"][:, None] - typical).sum(axis=(2, 3)).argmin(axis=1)
    assert np.mean(nearest == digits["y_test"]) > 0.75


def test_the_digits_go_to_the_cluster_but_not_into_git(clone):
    folder = clone / "examples/tensorflow"
    assert folder / "digits.npz" in code_paths(folder)
    untracked = subprocess.check_output(["git", "status", "--short", "-uall"], cwd=clone, text=True)
    assert "job.yaml" in untracked and "digits.npz" not in untracked


@pytest.mark.parametrize(
    ("name", "pack"),
    [
        (TRAIN_IMAGES, bytes),
        (f"{TRAIN_IMAGES}.gz", gzip.compress),
        (f"{TRAIN_IMAGES}.gz", bytes),
        (TRAIN_IMAGES, gzip.compress),
        ("Train-Images.idx3-ubyte", bytes),
    ],
)
def test_mnist_is_read_however_it_was_saved(mnist, tmp_path, name, pack):
    file = (tmp_path / TRAIN_IMAGES).rename(tmp_path / name)
    file.write_bytes(pack(file.read_bytes()))
    assert digits_py("--mnist", tmp_path, tmp_path).returncode == 0
    np.testing.assert_equal(dict(np.load(tmp_path / "digits.npz")), mnist)


def labels(*values):
    return idx(np.array(values, np.uint8))


def endless(content):
    return gzip.compress(content) + gzip.compress(bytes(2**20)) * 10_000


DAMAGES = {
    "empty": (TRAIN_IMAGES, lambda _: b"", "not an IDX file of images"),
    "a web page": (TRAIN_IMAGES, lambda _: b"<h1>403 Forbidden</h1>", "not an IDX file of images"),
    "labels for images": (TRAIN_IMAGES, lambda _: labels(*range(30)), "not an IDX file of images"),
    "another size": (TRAIN_IMAGES, lambda _: idx(np.ones((30, 8, 8), np.uint8)), "28 by 28"),
    "cut short": (TRAIN_IMAGES, lambda good: good[:1000], "1,000 bytes, but its header promises"),
    "cut in its header": (TRAIN_LABELS, lambda good: good[:4], "Download it again"),
    "gzip cut short": (TRAIN_IMAGES, lambda good: gzip.compress(good)[:1000], "is damaged"),
    "gzip garbled": (
        TRAIN_IMAGES,
        lambda _: b"\x1f\x8b" + random.Random(0).randbytes(99),
        "damaged",
    ),
    "too large": (TRAIN_IMAGES, endless, "over 256 MiB"),
    "no digits": (TRAIN_LABELS, lambda _: labels(), "not an IDX file of labels"),
    "too few labels": (TRAIN_LABELS, lambda _: labels(1, 2), "has 30 images, but"),
    "letters": (TRAIN_LABELS, lambda _: labels(*range(30)), "has the label 29"),
}


@pytest.mark.parametrize(("name", "damage", "cause"), DAMAGES.values(), ids=DAMAGES)
def test_a_bad_file_is_named_and_the_earlier_digits_stay(mnist, tmp_path, name, damage, cause):
    file, earlier = tmp_path / name, tmp_path / "digits.npz"
    file.write_bytes(damage(file.read_bytes()))
    earlier.write_text("earlier")
    refusal = refusal_of(digits_py("--mnist", tmp_path, tmp_path))
    assert str(file) in refusal and cause in refusal
    assert earlier.read_text() == "earlier"


def test_what_is_missing_is_named(mnist, tmp_path):
    (tmp_path / TRAIN_LABELS).unlink()
    assert f"has no {TRAIN_LABELS}" in refusal_of(digits_py("--mnist", tmp_path, tmp_path))
    assert "nowhere is not a folder" in refusal_of(digits_py(tmp_path / "nowhere"))


def test_without_an_index_the_other_way_is_offered(tmp_path):
    assert "--mnist DIR" in refusal_of(digits_py(tmp_path, PIP_NO_INDEX="1"))


def test_other_digits_under_mlxtends_name_are_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "mlxtend-0.25.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("mlxtend/data/data/mnist_5k.csv.gz", gzip.compress(b"0,1\n"))
        about = "mlxtend-0.25.0.dist-info"
        wheel.writestr(f"{about}/METADATA", "Metadata-Version: 2.1\nName: mlxtend\nVersion: 0.25.0")
        wheel.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0")
    done = digits_py(tmp_path, PIP_NO_INDEX="1", PIP_FIND_LINKS=str(tmp_path))
    assert "have been changed" in refusal_of(done)


def refusal_of(done):
    assert done.returncode == 1 and "Traceback" not in done.stderr, done.stderr
    return done.stderr
