import re
import shutil

import pytest

from pai_management.config import ConfigurationError, Gpus, load_configuration, read_quick_start
from tests.support.config_files import refusals

TRUE_REASONS = "placeholder|link-local"


def filled_in(text):
    """What an admin would do to an example before using it."""
    numbers = iter(range(1, 255))
    text = re.sub(r"(?m)\bIP$", lambda _: f"192.0.2.{next(numbers)}", text)
    text = re.sub(r"name: (host|node)name.*", lambda _: f"name: node{next(numbers)}", text)
    text = re.sub(r"(?i)sshport: port", "sshport: 22", text)
    text = re.sub(r": (username|your_default\w+)", ": someone", text)
    return text.replace("169.254.", "10.254.")


def test_every_folder_reads_once_it_is_filled_in(samples, tmp_path):
    folders = sorted((samples / "openpai/cluster-config").iterdir())
    assert len(folders) >= 11
    for folder in folders:
        try:
            load_configuration(folder)
        except ConfigurationError as error:
            assert all(re.search(TRUE_REASONS, problem.cause) for problem in error.problems)
            assert any("Obsolete" in warning.cause for warning in error.warnings)
        copy = shutil.copytree(folder, tmp_path / folder.name, copy_function=shutil.copyfile)
        for file in copy.iterdir():
            file.write_text(filled_in(file.read_text()))
        config = load_configuration(copy)
        assert any(machine.takes_jobs for machine in config.machines)
        assert not [warning for warning in config.warnings if "not a known" in warning.cause]


@pytest.mark.parametrize(
    ("name", "gpus"),
    [("pai-v1.8.0-kubespray", Gpus("K80", 4)), ("reyren-prophet", Gpus("2080Ti", 1))],
)
def test_late_layouts(samples, name, gpus):
    config = load_configuration(samples / "openpai/cluster-config" / name)
    master, worker = config.machines[:2]
    assert (config.master, config.platform_master) == (master, master)
    assert (worker.takes_jobs, worker.hardware.gpus) == (True, gpus)


def test_quick_start_examples_have_no_fault_but_their_placeholders(samples):
    files = list((samples / "openpai/quick-start").glob("*quick-start*"))
    assert len(files) >= 4
    for file in files:
        assert all("placeholder" in refusal for refusal in refusals(read_quick_start, file))
