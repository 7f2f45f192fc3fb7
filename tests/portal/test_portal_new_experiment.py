"""Creating and forking experiments in a browser."""

import io
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from playwright.sync_api import expect

from pai_client.experiment_code import pack_experiment
from pai_formats.experiments import parse_experiment
from pai_formats.jobs import MAX_CODE_BYTES
from tests.support.browser import press, review
from tests.support.stored_jobs import add_machine

RULES = "\ufeffdata/\r\n*.ckpt\r\n!keep.ckpt\r\n/top.txt\r\n!.vscode/\r\n!data/no-way-back\r\n"
KEPT = ["train.py", "keep.ckpt", "A.CKPT", "lib/top.txt", ".vscode/x", f"模型/{'n' * 120}", "..x"]
LEFT_OUT = ["data/no-way-back", "lib/a.ckpt", "top.txt", ".git/config", "lib/__pycache__/a"]
LEFT_OUT += ["env/pyvenv.cfg", "env/bin/python", "lib/c/conda-meta/history", "terraform.tfvars"]


@pytest.fixture
def editor(page, api):
    add_machine(api.database)
    page.goto("/experiments/new")
    return page.get_by_label("Experiment file")


def files_in(archive):
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        return {member.name: tar.extractfile(member).read() for member in tar if member.isfile()}


def test_the_example_is_accepted_and_its_script_runs(page, editor, tmp_path):
    review(page, "new-experiment")
    command = parse_experiment(editor.input_value(), "example").experiment.command
    press(page, "Check")
    expect(page.locator("main")).to_contain_text("The file can run on this cluster.")
    page.get_by_label("Start paused").check()
    press(page, "Create")
    expect(page.locator("#heading .state")).to_have_text("Paused")

    trial = tmp_path / "trial.json"
    trial.write_text('{"hyperparameters": {"rate": 0.25, "momentum": 0}, "length": 2}')
    variables = {"PAI_TRIAL_FILE": str(trial), "PATH": str(Path(sys.executable).parent)}
    subprocess.run(command, shell=True, cwd=tmp_path, env=variables, check=True)
    [metrics] = tmp_path.glob("pai-runs/*/metrics.jsonl")
    assert "0.0625" in metrics.read_text()


def test_a_folder_uploads_as_pai_would_and_outlasts_a_fault_and_a_fork(page, editor, tmp_path):
    folder = tmp_path / "project"
    for name, text in {".detignore": RULES, **{name: name for name in KEPT + LEFT_OUT}}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())
    with (folder / "weights.bin").open("wb") as large:
        large.truncate(MAX_CODE_BYTES + 1)
    page.locator("#folder").set_input_files(folder)
    expect(page.locator("#code-failure")).to_contain_text("weights.bin (95 MiB)")
    (folder / "weights.bin").unlink()
    page.locator("#folder").set_input_files(folder)
    expect(page.locator("#code-status")).to_contain_text(f"project: {len(KEPT)} files")

    text = "name: mine\nentrypoint: ./train.py\nsearcher: {name: single, metric: loss}\n"
    text += "data: {api_token: s3cret}\n"
    editor.fill(text.replace("single", "singel"))
    press(page, "Create")
    expect(page.locator("#failure")).to_contain_text("Line 3")
    expect(page.locator("#gutter mark")).to_have_text("3")
    review(page, "new-experiment-fault")
    editor.fill(text)
    press(page, "Create")
    page.get_by_role("link", name="Fork").click()
    expect(page.locator("main")).to_contain_text("Secrets are not copied.")
    assert "s3cret" not in page.content()
    editor.fill(text)
    press(page, "Create")
    page.wait_for_url("/experiments/2")

    page.get_by_role("link", name="File", exact=True).click()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download the code").click()
    with pack_experiment(folder, ()) as archive:
        by_pai = files_in(archive.file.read())
    assert files_in(download.value.path().read_bytes()) == by_pai
    assert sorted(by_pai) == sorted(KEPT)
