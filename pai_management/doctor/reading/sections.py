"""Running one of doctor's scripts, whose output comes in titled sections."""

import secrets
from collections import defaultdict
from importlib import resources

from pai_management.cluster.shell import KUBERNETES_ENVIRONMENT, assignments
from pai_management.machine_paths import JOB_RUNTIME
from pai_management.remote import Connection


class Sections(defaultdict[str, str]):
    def titled(self, kind: str) -> dict[str, str]:
        """Those whose title begins with this word, by the rest of it."""
        titles = ((*title.partition(" "), text) for title, text in self.items())
        return {rest: text for first, _, rest, text in titles if first == kind}


def run_script(connection: Connection, name: str, doing: str, **values: object) -> Sections:
    mark, folder = secrets.token_hex(8), resources.files("pai_management.doctor") / "scripts"
    script = (
        KUBERNETES_ENVIRONMENT
        + assignments(mark=mark, busybox=f"{JOB_RUNTIME}/busybox", **values)
        + "".join((folder / file).read_text(encoding="utf-8") for file in ("common.sh", name))
    )
    printed = connection.run(script + "true\n", timeout=240, doing=doing).stdout
    parts = (part.partition("\n") for part in printed.split(f"\n{mark} ")[1:])
    return Sections(str, {title: text.strip("\n") for title, _, text in parts})
