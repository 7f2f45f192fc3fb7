"""Jobs, as the REST server sees them. Callers decide who may do what before they call.

Refusals are the `ApiError`s of `pai_platform.errors`. `controller` is what runs the jobs.
"""

from pai_platform.jobs.changes import add_tag, delete_job, remove_tag, stop_job
from pai_platform.jobs.code import has_code, store_code
from pai_platform.jobs.details import (
    Attempt,
    Event,
    JobDetail,
    Run,
    TaskDetail,
    job_attempts,
    job_config,
    job_detail,
    job_events,
    job_summary,
)
from pai_platform.jobs.listing import JobQuery, JobSummary, Order, count_jobs, list_jobs
from pai_platform.jobs.logs import LogAddress, LogChunk, read_log
from pai_platform.jobs.states import Outcome, State
from pai_platform.jobs.submission import submit_job
from pai_platform.jobs.task_tokens import LiveAttempt, authenticate_task, require_live
from pai_platform.jobs.usage import (
    Amounts,
    Grouping,
    NodeUsage,
    Usage,
    VirtualClusterUsage,
    daily_usage,
    node_usage,
    usage_report,
    virtual_cluster_usage,
)

__all__ = [
    "Amounts",
    "Attempt",
    "Event",
    "Grouping",
    "JobDetail",
    "JobQuery",
    "JobSummary",
    "LiveAttempt",
    "LogAddress",
    "LogChunk",
    "NodeUsage",
    "Order",
    "Outcome",
    "Run",
    "State",
    "TaskDetail",
    "Usage",
    "VirtualClusterUsage",
    "add_tag",
    "authenticate_task",
    "count_jobs",
    "daily_usage",
    "delete_job",
    "has_code",
    "job_attempts",
    "job_config",
    "job_detail",
    "job_events",
    "job_summary",
    "list_jobs",
    "node_usage",
    "read_log",
    "remove_tag",
    "require_live",
    "stop_job",
    "store_code",
    "submit_job",
    "usage_report",
    "virtual_cluster_usage",
]
