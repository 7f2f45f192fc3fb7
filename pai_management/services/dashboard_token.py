"""A sign-in to the dashboard that needs only Kubernetes, so it works while the platform is down."""

from dataclasses import dataclass
from datetime import datetime

from pai_formats.dashboard import SIGN_IN_ACCOUNT, SIGN_IN_AUDIENCE
from pai_formats.problems import PaiError, Problem
from pai_management.services.api import Api, Kind


@dataclass(frozen=True)
class SignIn:
    token: str
    ends_at: datetime


def issue_sign_in(api: Api, minutes: int) -> SignIn:
    account = api.get(Kind("v1", "ServiceAccount"), SIGN_IN_ACCOUNT)
    if not account:
        fix = "Start it with: paictl service start -p DIR -n k8s-dashboard"
        raise PaiError(Problem("The dashboard is not running.", fix))
    issued = api.request_token(account, SIGN_IN_AUDIENCE, minutes * 60)
    return SignIn(issued["token"], datetime.fromisoformat(issued["expirationTimestamp"]))
