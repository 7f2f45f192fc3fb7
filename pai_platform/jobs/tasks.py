"""A job's tasks, and the names of what is made for them."""

from dataclasses import dataclass

from pai_formats.jobs import Job, Role

RENDEZVOUS = "(rendezvous)"
"""The label, which no job file can spell, of the port behind MASTER_PORT and TF_CONFIG."""


@dataclass(frozen=True, slots=True)
class Task:
    rank: int
    role: Role
    index: int
    """Within the role."""

    def __str__(self) -> str:
        return f"{self.role.name}-{self.index}"


def tasks_of(job: Job) -> tuple[Task, ...]:
    members = ((role, index) for role in job.roles for index in range(role.tasks))
    return tuple(Task(rank, role, index) for rank, (role, index) in enumerate(members))


# Names come from keys and numbers: what users call things is often not valid in Kubernetes.


def attempt_name(job_key: str, attempt: int) -> str:
    return f"job-{job_key}-{attempt}"


def pod_name(job_key: str, attempt: int, rank: int, retry: int) -> str:
    return f"{attempt_name(job_key, attempt)}-{rank}-{retry}"


def log_folder(job_key: str) -> str:
    return f"logs/{job_key}"


def log_key(job_key: str, attempt: int, rank: int, retry: int) -> str:
    return f"{log_folder(job_key)}/{attempt}/{rank}.{retry}.log"
