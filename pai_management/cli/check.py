"""`paictl check`, which is OpenPAI's name for `paictl config check`."""

from pai_management.cli.config import check

__all__ = ["check"]
