"""The keys that say how to log in, which the quick-start file and the machine list share."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Self

from pydantic import BeforeValidator, Field

from pai_management.config.addresses import Host
from pai_management.config.model import Login
from pai_management.config.values import Keys, Port, Secret, Word, filled_in, matching

_JUMP = re.compile(r"(?:(?P<user>[^:\s]+)@)?(?P<host>[^@:\s]+)(?::(?P<port>\d+))?")
_NO_JUMP = "none"

# A colon here is probably the next line, password and all, run on by a slip in indentation.
Account = Annotated[Word, matching("[^:]+", "a user name", "Check this line and the next.")]


class AccountKeys(Keys):
    username: Account | None = Field(
        None, alias="ssh-username", description="An account with sudo."
    )
    password: Secret | None = Field(
        None, alias="ssh-password", description="For SSH, for sudo, and as the key's passphrase."
    )
    port: Port | None = Field(None, alias="ssh-port")
    key_file: Word | None = Field(None, alias="ssh-keyfile-path", description="A private key.")


class JumpKeys(AccountKeys):
    host: Host


def _jump_keys(value: object) -> object:
    if not isinstance(value, str):
        return value
    parts = _JUMP.fullmatch(str(filled_in(value)))
    if not parts:
        raise ValueError("this is not `[user@]host[:port]`.", "Write it like `me@gateway:2222`.")
    return {"host": parts["host"], "ssh-username": parts["user"], "ssh-port": parts["port"]}


class LoginKeys(AccountKeys):
    jump: Annotated[
        JumpKeys | None, BeforeValidator(_jump_keys, json_schema_input_type=str | JumpKeys)
    ] = Field(None, alias="ssh-jump-host", description="`[user@]host[:port]`, or `none`.")
    known_hosts: Word | None = Field(
        None, alias="ssh-known-hosts", description="Where host keys are checked and recorded."
    )

    def anchored_at(self, folder: Path) -> Self:
        """With absolute paths, so that a file in another folder can draw on these keys."""

        def absolute(text: str | None) -> str | None:
            return text and str(local_path(text, folder))

        paths = {"key_file": absolute(self.key_file), "known_hosts": absolute(self.known_hosts)}
        jump = self.jump and self.jump.model_copy(update={"key_file": absolute(self.jump.key_file)})
        return self.model_copy(update={**paths, "jump": jump})


def make_login(host: str, own: LoginKeys, shared: LoginKeys, folder: Path, origin: str) -> Login:
    """A machine's own keys win over the shared ones. Paths are relative to `folder`."""
    known_hosts = local_path(own.known_hosts or shared.known_hosts, folder)
    login = Login(
        host=host,
        port=own.port or shared.port,
        username=own.username or shared.username,
        password=(shared.password if own.password is None else own.password) or None,
        key_file=local_path(own.key_file or shared.key_file, folder),
        known_hosts=known_hosts,
        origin=origin,
    )
    jump = own.jump or shared.jump
    if jump is None or jump.host.lower() == _NO_JUMP:
        return login
    # A jump host is often someone else's, so it is never sent the machines' password.
    key_file = local_path(jump.key_file, folder) or login.key_file
    password = jump.password or None
    gateway = Login(
        jump.host, jump.port, jump.username, password, key_file, None, known_hosts, origin
    )
    return replace(login, jump=gateway)


def parse_destination(text: str, key_file: Path | None, password: str | None) -> Login:
    """Of `[user@]host[:port]`. Raises ValueError."""
    keys = JumpKeys.model_validate(_jump_keys(text))
    return Login(keys.host, keys.port, keys.username, password, key_file)


def local_path(text: str | None, folder: Path) -> Path | None:
    if text is None:
        return None
    # Unlike Path.expanduser, this leaves an unknown `~user` for the missing file's message.
    return folder.absolute() / os.path.expanduser(text)  # noqa: PTH111
