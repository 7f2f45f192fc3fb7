"""Printing a dry run."""

import textwrap
from collections.abc import Mapping, Sequence

import click

from pai_management.cluster.preview import Intention

_DIFF_COLOURS = {"+": "green", "-": "red"}
_WRAPPER = textwrap.TextWrapper(100, "  ", " " * 8, break_on_hyphens=False)

Preview = Mapping[str, Sequence[Intention | str]]
"""By title. A text is an intention with no diff."""


def print_preview(preview: Preview) -> None:
    print_intentions(preview)
    click.echo("\nThis was a dry run: nothing was changed.")


def print_intentions(preview: Preview) -> None:
    for title, intentions in preview.items():
        click.secho(f"\n{title}{'' if intentions else ': no change'}", bold=True)
        for each in intentions:
            intention = Intention(each) if isinstance(each, str) else each
            click.echo(_WRAPPER.fill(f"would {intention.summary}"))
            for line in intention.diff.splitlines():
                click.secho(f"      {line}", fg=_DIFF_COLOURS.get(line[:1]))
