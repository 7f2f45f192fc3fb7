"""The support bundle: what somebody else needs to diagnose the cluster, and none of its secrets."""

from pai_management.doctor.support.archive import CONTENTS, collect

__all__ = ["CONTENTS", "collect"]
