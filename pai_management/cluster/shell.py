"""Shell text for the machines. Values enter a script only as quoted variables."""

import shlex
from functools import cache
from importlib import resources

from pai_management.machine_paths import BIN

# A proxy from /etc/environment would catch the cluster's own traffic, and kubeadm would copy it
# into the control plane's pods.
PROXY_VARIABLES = "HTTP_PROXY HTTPS_PROXY ALL_PROXY http_proxy https_proxy all_proxy"
KUBERNETES_ENVIRONMENT = f"unset {PROXY_VARIABLES}\nPATH={BIN}:$PATH\n"


def assignments(**values: object) -> str:
    return "".join(f"{name}={shlex.quote(str(value))}\n" for name, value in values.items())


def script(name: str, /, **values: object) -> str:
    """The named file of this package, after the variables that it expects."""
    return KUBERNETES_ENVIRONMENT + assignments(**values) + script_text(name)


@cache
def script_text(name: str) -> str:
    return resources.files(__package__).joinpath("scripts", name).read_text(encoding="utf-8")
