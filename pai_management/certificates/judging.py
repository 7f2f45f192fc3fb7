"""Which certificates need the admin, and what to do about them."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Literal

from pai_formats.problems import PaiError, Problem
from pai_management.certificates.reading import Held, Kind, Reading
from pai_management.cluster.managed_files import RENEWAL_UNIT
from pai_management.config import Configuration

State = Literal["valid", "ending", "expired", "damaged"]

# kubelet may leave its own until 36 days before the end, and the timer acts at 60.
_WARNING = timedelta(days=30)
_AUTHORITY_WARNING = timedelta(days=180)


def state_of(held: Held, now: datetime) -> State:
    if held.ends_at is None:
        return "damaged"
    if held.ends_at <= now:
        return "expired"
    warning = _AUTHORITY_WARNING if held.kind == "authority" else _WARNING
    return "ending" if held.ends_at < now + warning else "valid"


def certificate_problems(reading: Reading, now: datetime | None = None) -> list[Problem]:
    """Certificates that share a machine, a kind and a state make one problem."""
    now = now or datetime.now(UTC)
    alike: dict[tuple[str, Kind, State], list[Held]] = defaultdict(list)
    for held in reading.certificates:
        if (state := state_of(held, now)) != "valid":
            alike[held.machine, held.kind, state].append(held)
    problems = [
        Problem(_cause(group, state, now), _fix(reading.config, kind, state), machine)
        for (machine, kind, state), group in alike.items()
    ]
    renew = _renew(reading.config)
    for machine, timer in reading.timers.items():
        if timer == "failed":
            fix = f"Read `journalctl -u {RENEWAL_UNIT}` on it, mend the cause, and run {renew}."
            problems.append(Problem("The timer could not renew its certificates.", fix, machine))
        elif timer == "interrupted":
            cause = "A renewal was cut short, so the old certificates may still be in use."
            problems.append(Problem(cause, f"Run {renew}.", machine))
    return problems


def require_a_master(reading: Reading) -> None:
    if not any(held.kind == "authority" for held in reading.certificates):
        fix = f"Run this first: paictl cluster k8s-bootup -p {reading.config.folder}"
        absent = Problem("There is no Kubernetes here yet.", fix, reading.config.master.hostname)
        raise PaiError(*(reading.unreachable or [absent]))


def _cause(group: Sequence[Held], state: State, now: datetime) -> str:
    is_one = len(group) == 1
    subject = f"The certificate{'' if is_one else 's'} {', '.join(held.name for held in group)}"
    if state == "damaged":
        return f"{subject} cannot be read."
    end = min(held.ends_at for held in group if held.ends_at)
    if state == "expired":
        return f"{subject} expired on {end:%Y-%m-%d}."
    days = (end - now).days
    return f"{subject} will expire on {end:%Y-%m-%d}, in {days} day{'' if days == 1 else 's'}."


def _fix(config: Configuration, kind: Kind, state: State) -> str:
    tls = config.services.tls
    if kind == "platform" and tls and tls.certificate_file:
        return f"Put a new one in {tls.certificate_file}, and run {_renew(config)}."
    if kind in ("authority", "control-plane") and state == "damaged":
        return "Copy it back into /etc/kubernetes, or use `paictl cluster restore`."
    if kind == "authority":
        return (
            "An authority cannot be renewed. `paictl cluster k8s-clean`, which keeps the "
            "services' data, and then `paictl cluster apply` make a new one."
        )
    return f"Run {_renew(config)}."


def _renew(config: Configuration) -> str:
    return f"`paictl cluster certs renew -p {config.folder}`"
