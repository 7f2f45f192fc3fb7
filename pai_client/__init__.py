"""The researcher's `pai` command and Python SDK."""
