"""Which folder a command takes when it is given no -p."""

import shutil

import click
import pytest
from click.testing import CliRunner

from pai_management.cli import options
from pai_management.cli.output import confirm
from tests.support.services import make_configuration


@click.command()
@options.config_path
@click.option("--ask", is_flag=True)
def command(folder, ask):
    if ask:
        confirm("Go on?", assume_yes=False)
    click.echo(folder.name)


@pytest.fixture
def run(tmp_path, monkeypatch):
    for name in ("one", "two"):
        (tmp_path / name).mkdir()
        make_configuration(tmp_path / name)
    monkeypatch.chdir(tmp_path)

    def run(*arguments, variable=None):
        environment = {"XDG_STATE_HOME": str(tmp_path / "state"), "PAI_CONFIG": variable}
        return CliRunner().invoke(command, arguments, env=environment, input="y\n")

    return run


def test_with_no_folder_known_it_asks_for_one(run):
    assert run().exit_code == 2
    assert "-p DIR, or in PAI_CONFIG" in run().stderr


def test_the_last_folder_is_used_from_anywhere_and_named(run, tmp_path, monkeypatch):
    run("-p", "one")
    monkeypatch.chdir(tmp_path / "two")
    assert (run().stdout, run().stderr) == ("one\n", f"Configuration: {tmp_path}/one (last used)\n")


def test_the_flag_wins_over_the_variable_and_that_over_the_memory(run):
    run("-p", "one")
    assert run(variable="two").stdout == "two\n"
    assert run("-p", "one", variable="two").stdout == "one\n"


def test_a_mistyped_folder_is_not_remembered_and_a_deleted_one_is_forgotten(run, tmp_path):
    run("-p", "one")
    run("-p", "oen")
    assert run().stdout == "one\n"
    shutil.rmtree(tmp_path / "one")
    assert run().exit_code == 2


def test_an_empty_variable_turns_the_memory_off(run):
    run("-p", "one")
    run("-p", "two", variable="")
    assert run(variable="").exit_code == 2
    assert run().stdout == "one\n"


def test_a_question_names_the_cluster(run, tmp_path):
    run("-p", "one")
    assert f"This is the cluster of {tmp_path}/one. Go on?" in run("--ask").stdout
