"""Bringing a cluster to what its configuration says: `cluster apply` and `up`."""

from pai_management.applying.generating import plan_generation
from pai_management.applying.plan import Application, Choices, plan_application

__all__ = ["Application", "Choices", "plan_application", "plan_generation"]
