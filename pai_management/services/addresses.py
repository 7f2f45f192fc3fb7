"""Where people reach the platform."""

from pai_management.config import Configuration


def portal_url(config: Configuration, *, through_gateway: bool = True) -> str:
    sections = config.services.sections
    port = sections["pylon"]["port"] if through_gateway else sections["webportal"]["server-port"]
    return f"http://{config.platform_master.address}:{port}".removesuffix(":80")
