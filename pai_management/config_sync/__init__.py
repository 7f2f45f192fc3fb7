"""A copy of the configuration folder, kept in the cluster so that several admins can share it."""

from pai_management.config_sync.cluster_copy import read_copy, require_copy
from pai_management.config_sync.reaching import api_by_kubeconfig, api_over_ssh
from pai_management.config_sync.syncing import Pull, Push, plan_pull, plan_push

__all__ = [
    "Pull",
    "Push",
    "api_by_kubeconfig",
    "api_over_ssh",
    "plan_pull",
    "plan_push",
    "read_copy",
    "require_copy",
]
