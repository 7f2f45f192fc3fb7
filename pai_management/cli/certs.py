"""`paictl cluster certs`."""

from datetime import UTC, datetime
from pathlib import Path

import click

from pai_formats.problems import PaiError
from pai_management import certificates
from pai_management.certificates import Held, Reading
from pai_management.cli import options
from pai_management.cli.output import print_json, print_table, print_warning, terminal_progress
from pai_management.cli.previews import print_preview
from pai_management.cluster.lock import cluster_lock
from pai_management.remote import connect_all


@click.group()
def certs() -> None:
    """Check and renew the cluster's certificates."""


@certs.command()
@options.config_path
@options.as_json
@options.idle_dry_run
def check(folder: Path, as_json: bool) -> None:
    """Show when each certificate ends. Fails if one ends within 30 days."""
    config = options.open_configuration(folder)
    with connect_all(machine.login for machine in config.machines) as fleet:
        reading = certificates.read_certificates(config, fleet)
    certificates.require_a_master(reading)
    now = datetime.now(UTC)
    described = [_describe(held, now) for held in reading.certificates]
    if as_json:
        print_json({"certificates": described, "timers": reading.timers})
    else:
        rows = (
            (d["machine"], d["name"], str(d["ends_at"] or "")[:10], d["days_left"], d["state"])
            for d in described
        )
        blanked = ([("" if cell is None else cell) for cell in row] for row in rows)
        print_table(("WHERE", "CERTIFICATE", "ENDS", "DAYS", "STATE"), blanked)
        click.echo(f"\n{_about_timers(reading)}")
    if problems := certificates.certificate_problems(reading, now) + reading.unreachable:
        raise PaiError(*problems)


@certs.command()
@options.config_path
@options.bundle_file
@click.option("--dry-run", is_flag=True, help="Show what would be renewed and restarted.")
def renew(folder: Path, bundle_file: Path | None, dry_run: bool) -> None:
    """Renew Kubernetes' certificates for a year, even if they have expired.

    Restarts each kubelet, and the masters' control planes one at a time. Jobs keep running.
    """
    config = options.open_configuration(folder)
    with connect_all(machine.login for machine in config.machines) as fleet:
        if dry_run:
            _preview(certificates.read_certificates(config, fleet))
            return
        with cluster_lock(config, fleet, "certs renew"), terminal_progress() as progress:
            certificates.renew_certificates(config, fleet, progress, bundle_file)
            reading = certificates.read_certificates(config, fleet)
    for problem in certificates.certificate_problems(reading):
        print_warning(problem)
    renewed = (held for held in reading.certificates if held.kind in ("control-plane", "kubelet"))
    first_end = min(held.ends_at for held in renewed if held.ends_at)
    click.echo(f"\nKubernetes' certificates now last until {first_end:%Y-%m-%d}.")


def _preview(reading: Reading) -> None:
    print_preview(certificates.plan_renewal(reading).intentions())
    if reading.unreachable:
        raise PaiError(*reading.unreachable)


def _describe(held: Held, now: datetime) -> dict[str, object]:
    return {
        "machine": held.machine,
        "name": held.name,
        "kind": held.kind,
        "ends_at": held.ends_at and held.ends_at.isoformat(),
        "days_left": held.ends_at and (held.ends_at - now).days,
        "state": certificates.state_of(held, now),
    }


def _about_timers(reading: Reading) -> str:
    if not reading.config.kubernetes.renews_certificates:
        return "With `renew-certificates: false`, it is up to you to renew them."
    if lacking := [name for name, timer in reading.timers.items() if timer == "off"]:
        return f"No timer renews those of {', '.join(lacking)}. `paictl cluster apply` sets it up."
    return f"A timer renews the machines' certificates {certificates.DUE_DAYS} days before the end."
