"""Hadoop's and Spark's own commands on the admin's computer, set up for the cluster."""

from pai_management.tools.installing import install_tools

__all__ = ["install_tools"]
