"""What users keep on a cluster: planted before an upgrade or a restore, and compared after it."""

import hashlib
import random
import secrets
from contextlib import ExitStack
from dataclasses import dataclass

from pai_client import Client
from pai_client.accounts import Group
from pai_formats.rosters import Person
from tests.support.job_texts import job_text, role
from tests.support.lab_jobs import patiently

JOBS = {
    "succeeds": role("echo trained as $PAI_USER_NAME"),
    "fails": role("echo out of patience", "exit 3"),
}
# The REST server passes a file on in pieces, so one is larger than a piece.
FILE_SIZES = {"empty": 0, "notes é.txt": 1000, "data/weights.bin": 3 * 2**20}


@dataclass(frozen=True)
class Belongings:
    url: str
    admin_password: str
    passwords: dict
    tokens: dict
    folders: tuple
    """Where each user has files: `hdfs://~/` for HDFS, and the empty string for their home."""

    def read(self):
        """Plain values, to compare with ==. Other users, and later jobs, are left out."""
        return patiently(self._read)

    def _read(self):
        with Client(self.url) as admin:
            admin.login("admin", self.admin_password)
            found = {}
            for name, password in self.passwords.items():
                with Client(self.url) as client:
                    client.login(name, password)
                with Client(self.url, token=self.tokens[name]) as client:
                    found[name] = {
                        "account": admin.accounts().user(name),
                        "group": admin.accounts().members(f"of-{name}"),
                        "jobs": {job: (client.status(job), client.logs(job)) for job in JOBS},
                        "files": {
                            path: hashlib.sha256(b"".join(client.files.read(path))).hexdigest()
                            for path in _paths(self.folders)
                        },
                    }
        return found


def plant(admin, *, users=2, hdfs=True, homes=True):
    """Users with a group, a token, a job that succeeded, one that failed, and files."""
    folders = ("hdfs://~/",) * hdfs + ("",) * homes
    passwords = {f"owner-{secrets.token_hex(3)}": secrets.token_hex(8) for _ in range(users)}
    tokens = {}
    with ExitStack() as stack:
        as_admin = stack.enter_context(patiently(admin.client))
        clients = {name: stack.enter_context(Client(admin.api_url)) for name in passwords}
        as_admin.accounts().add_users([Person(*login) for login in passwords.items()])
        for name, client in clients.items():
            as_admin.accounts().add_group(Group(f"of-{name}", "", False, []))
            as_admin.accounts().set_membership(name, f"of-{name}", is_member=True)
            tokens[name] = client.login(name, passwords[name])
            for job, tasks in JOBS.items():
                client.submit(job_text(tasks, name=job))
        for name, client in clients.items():
            for path, size in _paths(folders).items():
                local = admin.home / "belonging"
                local.write_bytes(random.Random(name + path).randbytes(size))
                client.files.put(local, path)
            states = [client.wait(job, timeout=600).state for job in JOBS]
            assert states == ["SUCCEEDED", "FAILED"]
    return Belongings(admin.api_url, admin.password, passwords, tokens, folders)


def _paths(folders):
    return {f"{folder}kept/{name}": size for folder in folders for name, size in FILE_SIZES.items()}
