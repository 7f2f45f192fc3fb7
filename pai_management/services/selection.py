"""Which services a command acts on, and in what order. Nothing here touches the cluster."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from pai_formats.health.services import Switch
from pai_formats.problems import PaiError, Problem
from pai_management.config import Configuration
from pai_management.services.catalog import Catalog, Service, services_called, suggest_service

Switches = Mapping[str, Switch]


@dataclass(frozen=True)
class Selection:
    named: frozenset[str] = frozenset()
    """Empty: every service but the skipped ones."""
    skipped: frozenset[str] = frozenset()

    def services(self, catalog: Catalog) -> list[Service]:
        chosen = self.named or catalog.keys() - self.skipped
        return [catalog[name] for name in _in_order(catalog, chosen)]


@dataclass(frozen=True)
class StartPlan:
    names: list[str]
    notes: list[str]


@dataclass(frozen=True)
class StopPlan:
    switches: dict[str, Switch]
    """Each service to stop, before its prerequisites, and the switch that it is left at."""
    chosen: set[str]
    """The others stop only because they need one of these, so `delete` keeps their data."""
    notes: list[str]


def select(catalog: Catalog, names: Iterable[str] = (), skipped: Iterable[str] = ()) -> Selection:
    wanted, unwanted = split_names(names), split_names(skipped)
    unknown = [n for n in [*wanted, *unwanted] if n != "all" and not services_called(n, catalog)]
    if unknown:
        raise PaiError(
            *(Problem(f"There is no service {n!r}.", suggest_service(n, catalog)) for n in unknown)
        )
    if "all" in wanted:
        wanted = []
    if wanted and unwanted:
        raise PaiError(Problem("Services are both named and skipped.", "Use -n or -k, not both."))
    left_out = frozenset(catalog) if "all" in unwanted else _members(catalog, unwanted)
    return Selection(_members(catalog, wanted), left_out)


def in_use(
    catalog: Catalog,
    config: Configuration | None,
    selection: Selection,
    have_run: Collection[str] = (),
) -> Catalog:
    """Without the optional services that nobody has asked for: not now, earlier or in the files."""
    enabled = (name for name, service in catalog.items() if service.is_enabled(config))
    wanted = with_prerequisites(catalog, [*enabled, *selection.named, *have_run])
    return {name: catalog[name] for name in _in_order(catalog, wanted)}


def plan_start(catalog: Catalog, selection: Selection, switches: Switches) -> StartPlan:
    if selection.named:
        return _plan_named_start(catalog, selection.named, switches)
    off = {name for name in catalog if switches.get(name) is Switch.OFF}
    unavailable = off | {name for name in selection.skipped if switches.get(name) is not Switch.ON}
    plan = StartPlan([], [])
    for name in (name for name in catalog if name not in selection.skipped):
        if name in off:
            plan.notes.append(f"{name} stays off. To start it, add: -n {name}")
        elif missing := _in_order(catalog, with_prerequisites(catalog, [name]) & unavailable):
            plan.notes.append(f"{name} is not started, because it needs {', '.join(missing)}.")
        else:
            plan.names.append(name)
    return plan


def plan_refresh(catalog: Catalog, selection: Selection, switches: Switches) -> StartPlan:
    """Like a start, but what is not running stays so."""
    wanted = with_prerequisites(catalog, selection.named or catalog) - selection.skipped
    running = {name for name in wanted if switches.get(name) is Switch.ON}
    notes = [
        f"{name} is not running. To start it: paictl service start -p DIR -n {name}"
        for name in _in_order(catalog, selection.named - running)
    ]
    if not running and not notes:
        notes = ["No service is running. To start them: paictl service start -p DIR"]
    return StartPlan(_in_order(catalog, running), notes)


def dispensable(
    services: Collection[Service], selection: Selection, switches: Switches
) -> set[str]:
    """Those that a start can do without: nobody named them, needs them or runs them already."""
    needed = selection.named.union(*(service.declared.prerequisite for service in services))
    names = {service.name for service in services if service.declared.dispensable} - needed
    return {name for name in names if switches.get(name) is not Switch.ON}


def plan_stop(catalog: Catalog, selection: Selection, switches: Switches) -> StopPlan:
    if not selection.named:
        return _plan_general_stop(catalog, selection.skipped, switches)
    plan = StopPlan({}, set(selection.named), [])
    for name in reversed(list(catalog)):
        lost = _in_order(catalog, with_prerequisites(catalog, [name]) & selection.named)
        if name in selection.named:
            plan.switches[name] = Switch.OFF
            plan.notes.append(f"{name} will stay off until it is started by name.")
        elif lost and switches.get(name) is Switch.ON:
            plan.switches[name] = Switch.HELD
            plan.notes.append(f"{name} stops too, because it needs {', '.join(lost)}.")
    return plan


def _plan_named_start(catalog: Catalog, named: frozenset[str], switches: Switches) -> StartPlan:
    wanted = with_prerequisites(catalog, named)
    off = {name for name in catalog if switches.get(name) is Switch.OFF} - named
    if blocking := _in_order(catalog, wanted & off):
        raise PaiError(
            Problem(
                f"This needs {', '.join(blocking)}, which was stopped or deleted by name.",
                f"Name that too: -n {','.join([*blocking, *_in_order(catalog, named)])}",
            )
        )
    notes = []
    for name in (name for name in catalog if name not in wanted):
        needs = with_prerequisites(catalog, [name])
        if switches.get(name) is Switch.HELD and needs & named and not needs & off:
            notes.append(f"{name} starts too, because it was stopped with a prerequisite.")
            wanted |= needs
    return StartPlan(_in_order(catalog, wanted), notes)


def _plan_general_stop(catalog: Catalog, skipped: frozenset[str], switches: Switches) -> StopPlan:
    kept = with_prerequisites(catalog, skipped)
    left_at = {
        name: Switch.OFF if switches.get(name) is Switch.OFF else Switch.STOPPED
        for name in reversed(list(catalog))
        if name not in kept
    }
    notes = [
        f"{name} is left alone, because a skipped service needs it."
        for name in _in_order(catalog, kept - skipped)
    ]
    return StopPlan(left_at, set(left_at), notes)


def with_prerequisites(catalog: Catalog, names: Iterable[str]) -> set[str]:
    """These services and all that they need, directly or not."""
    found = set(names)
    for name in reversed(list(catalog)):
        if name in found:
            found.update(catalog[name].declared.prerequisite)
    return found


def _members(catalog: Catalog, names: Iterable[str]) -> frozenset[str]:
    return frozenset(member for name in names for member in services_called(name, catalog))


def _in_order(catalog: Catalog, names: Collection[str]) -> list[str]:
    return [name for name in catalog if name in names]


def most_awaited_first(services: Sequence[Service]) -> list[Service]:
    """By the longest wait that can follow each one's start. Prerequisites are listed first."""
    wait: dict[str, int] = {}
    for service in reversed(services):
        later = (wait[s.name] for s in services if service.name in s.declared.prerequisite)
        wait[service.name] = service.declared.ready_within_seconds + max(later, default=0)
    return sorted(services, key=lambda service: -wait[service.name])


def split_names(arguments: Iterable[str]) -> list[str]:
    # An empty name is kept, and refused: `delete -n "$UNSET"` must never mean "all".
    return [name for text in arguments for name in text.replace(",", " ").split() or [text]]
