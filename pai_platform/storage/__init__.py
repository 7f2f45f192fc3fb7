"""Homes and data sets in the shared file system, and the other storages that jobs can mount."""

from pai_platform.storage.entries import Entry
from pai_platform.storage.files import Files, erase_files, files_of, kept_home
from pai_platform.storage.named import find_storage, storages_of
from pai_platform.storage.quotas import Usage, set_quota, usage_of

__all__ = [
    "Entry",
    "Files",
    "Usage",
    "erase_files",
    "files_of",
    "find_storage",
    "kept_home",
    "set_quota",
    "storages_of",
    "usage_of",
]
