"""Checking the agents' `visible-gpus` against the cards that a machine really has."""

from collections.abc import Iterator, Sequence

from pai_formats.gpus import Card, Share, claimants
from pai_formats.nvidia_smi import Report
from pai_formats.problems import PaiError, Problem
from pai_management.gpus.survey import read_gpu_facts
from pai_management.remote import Connection


def check_shares(connection: Connection, shares: Sequence[Share]) -> None:
    if not any(share.visible_gpus for share in shares):
        return
    report = read_gpu_facts(connection).report
    if problems := list(share_problems(report, shares, connection.name)):
        raise PaiError(*problems)


def share_problems(report: Report, shares: Sequence[Share], where: str) -> Iterator[Problem]:
    listing = "\n".join(map(_describe, report.cards))
    for card in report.cards:
        if len(rivals := claimants(card, shares)) > 1:
            names = " and ".join(f"`{share.agent}`" for share in rivals)
            cause = f"The agents {names} are given the same card, number {card.index}."
            yield Problem(cause, "Leave it in the `visible-gpus` of one of them.", where, listing)
    # With no driver yet, or a card lost, a name that fits nothing may still be right.
    if not report.cards or report.complaint:
        return
    for share in shares:
        for name in share.visible_gpus or ():
            if not any(card.is_named(name) for card in report.cards):
                cause = f"The agent `{share.agent}` is given the card {name}, which is not here."
                yield Problem(cause, "Name one of these in its `visible-gpus`.", where, listing)


def _describe(card: Card) -> str:
    names = (str(card.index), card.uuid, card.bus_id, card.serial, card.model)
    return "  ".join(filter(None, names))
