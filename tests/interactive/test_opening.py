"""`pai shell`, `pai notebook` and `pai tensorboard`. Their servers run on the lab."""

import pytest

from pai_platform import jobs
from tests.support.laptop import PAI


def test_a_shell_opens_in_the_home_and_can_be_opened_again(api, laptop, start):
    options = ["--name", "work", "--idle-timeout", "90m", "-e", "SEED=7"]
    with laptop.terminal(PAI, "shell", *options) as terminal:
        terminal.shows("Submitted work")
        task = start("work")
        terminal.shows("# ")
        terminal.type("echo $SEED $HOME >note; exit 5\r")
        terminal.shows("`pai shell --attach work` opens it again")
        assert terminal.exit_status() == 5
    assert (task.files / "home/owner/note").read_text() == "7 /home/owner\n"
    assert jobs.job_detail(api.database, "owner", "work").job.idle_timeout_seconds == 5400
    assert laptop.pai("shell", "--attach", "work", stdin=b"cat note").out == "7 /home/owner\n"
    assert "not started by `pai notebook`" in laptop.pai("notebook", "-a", "work", check=False).err


@pytest.mark.parametrize(
    ("command", "lacks"), [(["notebook"], "JupyterLab"), (["tensorboard", "."], "TensorBoard")]
)
def test_an_image_without_the_server_is_named_as_the_cause(laptop, start, command, lacks):
    with laptop.terminal(PAI, *command, "--name", "work") as terminal:
        terminal.shows("Submitted work")
        task = start("work")
        status = task.process.wait()
        task.job.write(task.log.read_bytes()).end(jobs.Outcome.FAILED, status)
        terminal.shows(f"Job work failed(?s:.*)This image has no {lacks}")
        assert terminal.exit_status() == 1


def test_a_notebooks_token_is_not_in_the_job_that_admins_read(api, laptop):
    name = laptop.pai("notebook", "--detach").out.strip()
    assert "secrets: '******'" in jobs.job_config(api.database, "owner", name).replace('"', "'")


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["shell", "--idle-timeout", "60"], "Write it like 45s, 90m"),
        (["shell", "--attach", "work", "--gpus", "1"], "'--gpus' is for a new job"),
        (["tensorboard"], "Name the FOLDER"),
    ],
)
def test_bad_options_start_nothing(owner, laptop, arguments, complaint):
    assert complaint in laptop.pai(*arguments, check=False).err
    assert owner.get("/api/v2/jobs").json() == []
