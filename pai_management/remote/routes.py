"""From a Login and the SSH configuration to everything that reaching a machine takes."""

import re
from dataclasses import dataclass, field
from pathlib import Path

import fabric

from pai_formats.problems import PaiError, Problem
from pai_management.config.model import Login
from pai_management.remote.ssh_config import read_ssh_config

_CONNECT_TIMEOUT = 8
_MAX_JUMPS = 8
_PLAIN_WORD = re.compile(r"\w[\w.:@-]*|::[\w:.]*")


@dataclass(frozen=True)
class Route:
    """Equal routes lead to the same account in the same way, so they can share a jump host."""

    login: Login
    hostname: str
    port: int
    username: str
    identity_files: tuple[Path, ...]
    identities_only: bool
    known_hosts: tuple[Path, ...]
    """New keys go into the first."""
    host_key_name: str
    accepts_new_key: bool
    connect_timeout: int
    jump: "Route | None"
    proxy_command: str | None
    is_jump_host: bool = field(compare=False)

    @property
    def name(self) -> str:
        login = self.login
        return login.host if login.port in (None, 22) else f"{login.host}:{login.port}"

    def problem(self, cause: str, fix: str, detail: str = "") -> Problem:
        """A problem with getting in, which points at the line that lists the machine."""
        where = f"jump host {self.name}" if self.is_jump_host else self.name
        if self.login.origin:
            where += f" ({self.login.origin})"
        return Problem(cause, fix, where, detail)


class Routes:
    """fabric settles host, user and port; the rest comes from the settings that it looked up."""

    def __init__(self) -> None:
        self._config = fabric.Config(ssh_config=read_ssh_config(), lazy=True)

    def resolve(self, login: Login) -> Route:
        return self._resolve(login, earlier_hops=[], depth=0)

    def _resolve(self, login: Login, earlier_hops: list[str], depth: int) -> Route:
        if depth > _MAX_JUMPS:
            raise _unusable(login, "Its jump hosts lead in a circle.")
        try:
            # fabric's own gateways would trust any host key, and visit `a,b` in the wrong order.
            target = fabric.Connection(
                login.host,
                user=login.username,
                port=login.port,
                config=self._config,
                gateway=False,
                forward_agent=False,
                # Or fabric would pile up every machine's keys in the shared configuration.
                connect_kwargs={"key_filename": []},
            )
        except (ValueError, KeyError) as error:
            raise _unusable(login, f"Cannot work out its address: {error}") from error
        settings = target.ssh_config
        jump = self._jump(login, earlier_hops or _hops(target), depth)
        plain_name = target.host if target.port == 22 else f"[{target.host}]:{target.port}"
        user_files = settings.get("userknownhostsfile", "~/.ssh/known_hosts").split()
        return Route(
            login=login,
            hostname=target.host,
            port=target.port,
            username=target.user,
            identity_files=_paths(settings.get("identityfile", [])),
            identities_only=settings.get("identitiesonly", "").lower() == "yes",
            known_hosts=(login.known_hosts,) if login.known_hosts else _paths(user_files),
            host_key_name=settings.get("hostkeyalias", plain_name).lower(),
            accepts_new_key=settings.get("stricthostkeychecking", "").lower() != "yes",
            connect_timeout=target.connect_timeout or _CONNECT_TIMEOUT,
            jump=jump,
            proxy_command=None if jump else _proxy_command(login, target),
            is_jump_host=depth > 0,
        )

    def _jump(self, login: Login, hops: list[str], depth: int) -> Route | None:
        if login.jump:
            return self._resolve(login.jump, [], depth + 1)
        if not hops:
            return None
        # The machine's password is not offered to a host that it was not written for.
        last = Login(hops[-1], key_file=login.key_file, known_hosts=login.known_hosts)
        return self._resolve(last, hops[:-1], depth + 1)


def _hops(target: fabric.Connection) -> list[str]:
    proxy_jump: str = target.ssh_config.get("proxyjump", "none")
    if proxy_jump.lower() == "none":
        return []
    hops = [hop.strip().removeprefix("ssh://") for hop in proxy_jump.split(",")]
    # Under `Host *`, a jump host is told to jump through itself.
    hosts = [target.derive_shorthand(hop)["host"] for hop in hops]
    return hops[: hosts.index(target.original_host)] if target.original_host in hosts else hops


def _proxy_command(login: Login, target: fabric.Connection) -> str | None:
    if not (command := target.ssh_config.get("proxycommand")):
        return None
    words = {"h": target.host, "n": target.original_host, "p": str(target.port), "r": target.user}

    def expand(token: re.Match[str]) -> str:
        if token[1] == "%":
            return "%"
        word: str = words[token[1]]
        if not _PLAIN_WORD.fullmatch(word):
            raise _unusable(login, f"{word!r} is not safe to put into a ProxyCommand.")
        return word

    return re.sub(r"%([%hnpr])", expand, command)


def _paths(names: list[str]) -> tuple[Path, ...]:
    return tuple(Path(name).expanduser() for name in names)


def _unusable(login: Login, cause: str) -> PaiError:
    where = f"{login.host} ({login.origin})" if login.origin else login.host
    return PaiError(Problem(cause, "Check the machine's entry, and ~/.ssh/config.", where))
