"""The mount's script on a file system that is already there, in a mount namespace of its own."""

import stat
import subprocess
from pathlib import Path

from tests.support.admin import eventually

SCRIPT = Path(__file__).parents[2] / "service_templates/storage/mount.sh"


def test_only_root_may_enter_the_users_folders(tmp_path):
    (shared := tmp_path / "shared").mkdir()
    arguments = [tmp_path / "run/mount", "existing", shared, "master", "master"]
    command = ["unshare", "--mount", "env", f"TMPDIR={tmp_path}", "bash", SCRIPT, *arguments]
    with subprocess.Popen(command) as mounter:
        try:
            eventually((tmp_path / "ready").exists)
        finally:
            mounter.terminate()
    assert (shared / "pai/homes").is_dir()
    assert stat.S_IMODE((shared / "pai").stat().st_mode) == 0o700
