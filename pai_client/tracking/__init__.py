"""What a training script needs: hyperparameters, metrics, checkpoints, and when to stop.

The platform hands this package to every trial, whatever its image holds. So it may use only the
standard library, and that of Python 3.7.
"""

from pai_client.tracking.starting import start
from pai_client.tracking.trial import Trial

__all__ = ["Trial", "start"]
