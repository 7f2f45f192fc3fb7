"""What the templates know of the monitoring programs: where each is, and its login."""

import hashlib
from base64 import b64encode
from collections.abc import Callable
from dataclasses import dataclass, field

import bcrypt

from pai_formats.gpus import METRICS_FOLDER
from pai_management.config import Configuration


@dataclass(frozen=True)
class Program:
    port: object
    password: str = field(repr=False)
    username: str = "monitor"
    """Its length leaves `basic` without padding, which a template could not put in nginx's file."""

    @property
    def basic(self) -> str:
        return b64encode(f"{self.username}:{self.password}".encode()).decode()

    @property
    def web_settings(self) -> dict[str, object]:
        """A new salt would restart the pod. The password is too long to guess at any cost."""
        salt = f"$2b$04${hashlib.sha256(self.password.encode()).hexdigest()[:21]}."
        hashed = bcrypt.hashpw(self.password.encode(), salt.encode())
        return {"basic_auth_users": {self.username: hashed.decode()}}


def monitoring_variables(
    config: Configuration, derive_secret: Callable[[str], str]
) -> dict[str, object]:
    built_in, typed = config.services.monitoring, config.services.typed_secrets
    return {
        **{
            name.replace("-", "_"): Program(section["port"], derive_secret(f"{name} login"))
            for name, section in built_in.items()
        },
        "scrape_seconds": built_in["prometheus"]["scrape-interval"],
        "scrape_token": derive_secret("metrics"),
        "machines": {machine.node_name: machine.address for machine in config.machines},
        "cards_folder": METRICS_FOLDER,
        "smtp_password": typed.smtp_password,
        "webhook_url": typed.webhook_url,
        "heartbeat_url": typed.heartbeat_url,
        "sends_alerts": any(
            (built_in["alert-manager"]["receiver"], typed.webhook_url, typed.heartbeat_url)
        ),
    }
