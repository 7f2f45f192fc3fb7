"""A job file as a form. The file is the one truth: the form shows it, and each field edits it."""

from pai_platform.portal.job_form.draft import Draft, fresh_name, with_change
from pai_platform.portal.job_form.fields import JobForm

__all__ = ["Draft", "JobForm", "fresh_name", "with_change"]
