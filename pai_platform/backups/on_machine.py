"""Backups on another machine, by SFTP. The account there needs no shell."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from typing import TypeVar, cast

import asyncssh
from asyncssh import SFTPAttrs, SFTPClient

from pai_formats.backups.streams import as_file
from pai_formats.problems import PaiError, Problem
from pai_platform.backups.settings import Ssh

Outcome = TypeVar("Outcome")

# The library splits so much into requests that travel side by side.
_BYTES_AT_ONCE = 8 * 2**20


class OnMachine:
    def __init__(self, ssh: Ssh, partial_name: str) -> None:
        """Every upload has the same `partial_name`, so those that are cut off do not pile up."""
        self.address = f"{ssh.username}@{ssh.host}:{ssh.folder}"
        # SFTP starts in the home, and knows no `~`.
        self._ssh, self._folder = ssh, "." if ssh.folder == "~" else ssh.folder.removeprefix("~/")
        self._partial = self._path(partial_name)

    def put(self, name: str, chunks: Iterable[bytes]) -> None:
        async def upload(sftp: SFTPClient) -> None:
            source = as_file(chunks)
            await sftp.makedirs(self._folder, SFTPAttrs(permissions=0o700), exist_ok=True)
            try:
                async with sftp.open(self._partial, "wb", SFTPAttrs(permissions=0o600)) as file:
                    while block := await asyncio.to_thread(source.read, _BYTES_AT_ONCE):
                        await file.write(block)
                    with suppress(asyncssh.SFTPOpUnsupported):
                        await file.fsync()
                await sftp.rename(self._partial, self._path(name))
            except Exception:
                with suppress(asyncssh.Error, OSError):
                    await sftp.remove(self._partial)
                raise

        self._do(upload)

    def sha256(self, name: str) -> bytes:
        async def download(sftp: SFTPClient) -> bytes:
            digest = hashlib.sha256()
            async with sftp.open(self._path(name), "rb") as file:
                while block := cast(bytes, await file.read(_BYTES_AT_ONCE)):
                    digest.update(block)
            return digest.digest()

        return self._do(download)

    def names(self) -> list[str]:
        async def look(sftp: SFTPClient) -> list[str]:
            found = await sftp.listdir(self._folder.encode())
            return [name.decode(errors="replace") for name in found]

        return self._do(look)

    def delete(self, name: str) -> None:
        self._do(lambda sftp: sftp.remove(self._path(name)))

    def _path(self, name: str) -> str:
        return f"{self._folder}/{name}"

    def _do(self, work: Callable[[SFTPClient], Awaitable[Outcome]]) -> Outcome:
        try:
            return asyncio.run(self._connected(work))
        except (asyncssh.Error, asyncssh.KeyImportError, OSError) as error:
            raise PaiError(Problem(*_explain(error), self.address)) from None

    async def _connected(self, work: Callable[[SFTPClient], Awaitable[Outcome]]) -> Outcome:
        ssh, key = self._ssh, self._ssh.private_key
        async with (
            asyncssh.connect(
                ssh.host,
                ssh.port,
                username=ssh.username,
                password=ssh.password.get_secret_value() if ssh.password else None,
                client_keys=[asyncssh.import_private_key(key.get_secret_value())] if key else None,
                known_hosts=([asyncssh.import_public_key(ssh.host_key)], [], []),
                config=None,
                agent_path=None,
                connect_timeout=60,
                keepalive_interval=30,
            ) as connection,
            connection.start_sftp_client() as sftp,
        ):
            return await work(sftp)


def _explain(error: Exception) -> tuple[str, str]:
    match error:
        case asyncssh.HostKeyNotVerifiable() | asyncssh.KeyExchangeFailed():
            fix = "If that machine was reinstalled, put its new key there."
            return "Its host key is not the one in `backup.ssh.host-key`.", fix
        case asyncssh.PermissionDenied():
            return "It refuses the login.", "Check the user, and the key or password."
        case asyncssh.KeyImportError():
            return "`backup.ssh.key-file` cannot be read.", "Give a key with no passphrase."
        case asyncssh.SFTPError():
            fix = "Check that the user may write to the folder, and that its disk has room."
            return f"SFTP failed: {error.reason}.", fix
    fix = "Check that the master reaches it, and that it offers SFTP."
    return f"It cannot be reached: {str(error) or 'no answer'}.", fix
