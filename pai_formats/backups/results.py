"""The ConfigMap in which the service `backup` tells how it fares, besides `ok` and `result`."""

CONFIG_MAP = "backup-result"
INTERVAL = "interval-seconds"
LAST_SUCCESS = "last-success"
"""In seconds since 1970."""
LAST_TERMS = "last-terms"
"""Where that backup went, and who can open it."""
