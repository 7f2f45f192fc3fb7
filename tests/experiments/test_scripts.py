import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pai_platform.experiments.scripts import trial_script

SHELLS = [["bash"], ["dash"]]


def run(script, folder=None, shell=("bash",)):
    environment = {"PATH": "/usr/bin:/bin", "PYTHONPATH": "/image:/sdk"}
    return subprocess.run(
        [*shell, "-c", script], cwd=folder, env=environment, capture_output=True, text=True
    )


@pytest.mark.parametrize("shell", SHELLS)
def test_variables_and_the_hook_come_before_the_command(shell, tmp_path):
    (tmp_path / "startup-hook.sh").write_text('export HOOK="$A!"\n')
    variables = [("A", "a b"), ("B", "${A}/$A $UNSET ${UNSET} $(id) `id`"), ("PYTHONPATH", "/own")]
    command = 'false; echo "$B|$HOOK|$PYTHONPATH|$(readlink sets/my\\ data)"'
    ran = run(trial_script(command, variables, {"sets/my data": "/pai/mounts/0"}), tmp_path, shell)
    assert ran.stdout == "a b/a b $UNSET ${UNSET} $(id) `id`|a b!|/own:/sdk|/pai/mounts/0\n"


@pytest.mark.parametrize("shell", SHELLS)
def test_a_mount_erases_nothing_behind_a_link_of_the_code(shell, tmp_path):
    (tmp_path / "home/sets/cats").mkdir(parents=True)
    (tmp_path / "home/sets/cats/one.png").touch()
    (tmp_path / "code").mkdir()
    (tmp_path / "code/data").symlink_to(tmp_path / "home")
    script = trial_script("true", [], {"data/sets/cats": "/pai/mounts/0"})
    ran = run(script, tmp_path / "code", shell)
    assert (tmp_path / "home/sets/cats/one.png").exists()
    assert (ran.returncode, "data is a link" in ran.stderr) == (125, True)


def test_a_failing_hook_fails_the_trial(tmp_path):
    (tmp_path / "startup-hook.sh").write_text("(exit 3)\ntrue\n")
    ran = run(trial_script("echo trained", [], {}), tmp_path)
    assert (ran.returncode, ran.stdout) == (3, "")


@given(st.text("$'\"\\{}()`;!*z \n"))
def test_a_value_stays_text(value):
    assert run(trial_script('printf %s "$V"', [("V", value)], {})).stdout == value
