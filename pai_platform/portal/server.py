"""The portal's process."""

from pai_platform.portal.app import create_app
from pai_platform.serving import WebServer
from pai_platform.settings import Settings


def main(settings: Settings) -> None:
    WebServer(create_app(settings), settings).run(settings.portal_port, service="webportal")
