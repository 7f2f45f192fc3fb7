"""Many machines and the jobs on them, as the controller would have stored them."""

from datetime import timedelta

from sqlalchemy import insert, text

from pai_platform.jobs import State
from pai_platform.jobs.tasks import pod_name
from pai_platform.store import utc_now
from pai_platform.store.job_tables import AttemptRow, JobRow, NodeRow, RunRow, UsageRow

USERS = ("owner", *(f"user{number}" for number in range(1, 12)))
MODEL = "NVIDIA A100 80GB"


def store_agents(database, count, cards=8, queued=None):
    """Agents `gpu-0001` and on. Most cards are held, each by a job of its own.

    The third agent has a faulty card, and the fourth is not ready. Ten jobs wait for each agent.
    """
    nodes, held = [], []
    for number in range(1, count + 1):
        name, slots = f"gpu-{number:04}", []
        for index in range(cards):
            job, is_held = f"train-{number}-{index}", index < cards - number % 4 and number != 4
            held += [(name, job)] * is_held
            slots.append(
                {
                    "index": index,
                    "uuid": f"GPU-{number}-{index}",
                    "model": MODEL,
                    "fault": "It has fallen off the bus." * ((number, index) == (3, cards - 1)),
                    "pod": f"pai-jobs/{pod_name(job, 0, 0, 0)}" if is_held else None,
                }
            )
        nodes.append(_node(name, number, slots))
    waiting = [_waiting(place) for place in range(10 * count if queued is None else queued, 0, -1)]
    with database.transaction() as session:
        session.execute(insert(NodeRow), nodes)
        _store_running(session, held)
        if waiting:
            session.execute(insert(JobRow), waiting)
        session.execute(text("ANALYZE"))


def _node(name, number, cards):
    return {
        "name": name,
        "machine": name,
        "address": f"10.0.{number // 250}.{number % 250}",
        "slot_type": "cuda",
        "cards": cards,
        "pool": "default",
        "machine_type": "dgx",
        "gpu_type": "a100",
        "gpus": len(cards),
        "cpu_millis": 64_000,
        "memory_mib": 524_288,
        "pods": 100,
        "unavailable": "it is not ready" * (number == 4),
    }


def _job(name, number, **more):
    return {
        "key": name,
        "name": name,
        "username": USERS[number // 3 % len(USERS)],
        "origin": "openpai-v2",
        "virtual_cluster": "vision" if number % 3 else "default",
        "pool": "default",
        "priority": 42,
        "role_count": 1,
        "task_count": 1,
        "gpu_count": 1,
        "submitted_at": utc_now() - timedelta(hours=1 + number * 7 % 200),
        **more,
    }


def _waiting(place):
    reason = "Pool default has too few free GPUs: it needs 8, and 6 are free."
    details = {"state": State.QUEUED, "queue_place": place, "reason": reason, "gpu_count": 8}
    return _job(f"waiting-{place}", place - 1, **details)


def _store_running(session, held):
    def add(table, rows):
        statement = insert(table).returning(table.id, sort_by_parameter_order=True)
        return session.scalars(statement, rows).all()

    now = utc_now()
    jobs = [_job(job, number, state=State.RUNNING) for number, (_, job) in enumerate(held)]
    first = {"number": 0, "created_at": now, "not_before": now}
    attempts = add(AttemptRow, [{"job_id": job, **first} for job in add(JobRow, jobs)])
    uses = [
        {key: job[key] for key in ("username", "virtual_cluster", "pool")}
        | {"job_name": job["name"], "node": node, "since": job["submitted_at"]}
        | {"gpus": 1, "cpus": 6, "memory_mib": 32_768}
        for job, (node, _) in zip(jobs, held, strict=True)
    ]
    placed = {"rank": 0, "retry": 0, "ports": {}, "placed_at": now}
    runs = [
        {"attempt_id": attempt, "usage_id": usage, "node": node, **placed}
        for attempt, usage, (node, _) in zip(attempts, add(UsageRow, uses), held, strict=True)
    ]
    add(RunRow, runs)
