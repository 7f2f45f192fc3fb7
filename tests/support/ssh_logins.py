"""Short ways to try one login."""

from contextlib import contextmanager

import pytest

from pai_formats.problems import PaiError
from pai_management.remote import connect_all


@contextmanager
def connected(login):
    with connect_all([login]) as fleet:
        yield fleet[login]


def whoami(login, sudo=False):
    with connected(login) as connection:
        return connection.run("id -un", sudo=sudo).stdout.strip()


def problem_of(action, *arguments, **options):
    with pytest.raises(PaiError) as caught:
        action(*arguments, **options)
    (problem,) = caught.value.problems
    return problem
