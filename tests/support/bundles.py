"""The real bundle, and small tools for the tests around it."""

import functools
import subprocess
from contextlib import contextmanager

import pytest

from pai_formats.problems import PaiError
from pai_management.bundle import BundleRequest, build_bundle, host_architecture
from pai_management.bundle.lock_file import Lock
from pai_management.bundle.store import Store
from pai_management.bundle.workshop import Workshop
from pai_management.config import BundleSettings
from pai_management.progress import Progress


class Recorder(Progress):
    def __init__(self):
        self.steps, self.warnings, self.moved = [], [], 0

    @contextmanager
    def step(self, title):
        self.steps.append(title)
        yield

    @contextmanager
    def transfer(self, title, total_bytes):
        yield self.advance

    def advance(self, size):
        self.moved += size

    def warn(self, problem):
        self.warnings.append(problem)


@functools.cache
def real_bundle():
    """From the real registries, by way of the default cache, which the lab's tests share."""
    return build_bundle(BundleRequest(host_architecture()), Progress())


def new_workshop(cache, locked=None, renew=False, architecture="amd64", **settings):
    store = Store(cache)
    lock = Lock(store, "1.34.3", locked, renew)
    return Workshop(store, lock, architecture, BundleSettings(**settings), Recorder())


def unpack(layers, root):
    """Lays blobs over each other with GNU tar, which shares no code with what wrote them."""
    root.mkdir(exist_ok=True)
    for blob in layers:
        subprocess.run(["tar", "--zstd", "-xf", blob.path, "-C", root], check=True)
    return root


def problems_of(action, *arguments, **options):
    with pytest.raises(PaiError) as caught:
        action(*arguments, **options)
    return caught.value.problems
