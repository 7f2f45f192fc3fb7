"""Which paictl this is. An older one would put its older programs back, so it is kept off."""

import re
from collections.abc import Iterator
from functools import cache

from pai_formats.problems import Problem


@cache
def own_release() -> str:
    from importlib.metadata import version

    return version("paictl")


def check_release(recorded: str | None) -> Iterator[Problem]:
    if recorded and _numbers(recorded) > _numbers(own_release()):
        cause = f"paictl {recorded} manages this cluster, and this is paictl {own_release()}."
        yield Problem(cause, f"Install paictl {recorded} or later here. There is no way back down.")


def _numbers(release: str) -> list[int]:
    """A release candidate counts as its release."""
    return [int(number) for number in re.split(r"[^\d.]", release)[0].split(".") if number]
