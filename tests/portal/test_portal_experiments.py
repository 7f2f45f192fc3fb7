"""Following, steering and comparing experiments in a browser."""

import re
import tarfile

import pytest
from playwright.sync_api import expect

from tests.support.browser import confirm, press, review
from tests.support.large_experiments import store_search
from tests.support.stored_trials import StoredExperiment

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def search(owner, database_url):
    """Its address, and its best trial."""
    number, best = store_search(database_url, "owner", trials=60, points=40_000, curves=8)
    return f"/experiments/{number}", best


def link(page, name):
    return page.get_by_role("link", name=name, exact=True)


def column(table, number):
    return table.locator(f"tbody tr > :nth-child({number})")


def test_an_experiment_from_its_first_report_to_its_deletion(page, api):
    page.goto("/experiments")
    expect(page.locator("main")).to_contain_text("No experiments yet")
    review(page, "experiments-empty")
    experiment = StoredExperiment(api, "owner", name=MARKUP, hyperparameters={"note": MARKUP})
    [trial] = experiment.trials
    page.reload()
    link(page, MARKUP).click()
    chart = page.locator("#curves")
    expect(chart).to_contain_text("No value has been reported.", use_inner_text=True)
    review(page, "experiment-empty")

    for step, loss in enumerate((0.9, 0.25, "NaN", 0.5), start=1):
        trial.validate(step, loss)
    trial.send(("training", 1, {"loss": 1, MARKUP: "Infinity"}))
    trial.save(2, b"the best weights")
    trial.save(4)
    figures = chart.get_by_role("row", name=f"Trial {trial.id}").get_by_role("cell")
    expect(figures).to_have_text(["0.9", "0.5", "0.25", "0.9"])
    with page.expect_download() as download:
        link(page, "Download 16 B").click()
    assert download.value.suggested_filename == f"trial-{trial.id}-step-2.tar"
    with tarfile.open(download.value.path()) as archive:
        assert archive.extractfile(archive.next()).read() == b"the best weights"

    link(page, f"Open Trial {trial.id}").click()
    expect(page.locator(".chart h3")).to_have_text(["loss", MARKUP])
    expect(page.locator(".chart li")).to_contain_text(["training 1", "validation 0.5", "∞"])
    expect(page.locator("#hyperparameters")).to_contain_text(MARKUP)
    expect(column(page.locator("#checkpoints"), 2)).to_have_text(["0.25", "0.5"])
    review(page, "trial")
    link(page, "Job and log").click()
    expect(page.get_by_role("heading", level=1)).to_have_text(trial.summary.job_names[0])

    page.goto(f"/experiments/{experiment.id}/hyperparameters")
    expect(page.locator("main")).to_contain_text("No hyperparameter varies")
    state = page.locator("#heading .state")
    for button, outcome in (("Pause", "Paused"), ("Activate", "Active")):
        press(page, button)
        expect(state).to_have_text(outcome)
    press(page, "Cancel the experiment")
    confirm(page)
    expect(state).to_have_text("Stopping")
    trial.job.end()
    experiment.step()
    press(page, "Delete")
    confirm(page)
    expect(page.locator("main")).to_contain_text(f"Experiment {experiment.id} is deleted.")
    expect(page.locator("main")).to_contain_text("No experiments yet")


def test_trials_are_sorted_paged_and_compared(page, search):
    path, best = search
    page.goto("/experiments?search=SWEEP&state=completed")
    review(page, "experiments")
    link(page, "resnet-sweep").click()
    expect(page.locator("#curves li")).to_have_count(8)
    table = page.locator("#trials")
    expect(column(table, 1).first).to_have_text(f"Trial {best}")
    review(page, "experiment")

    link(table, "model.width").click()
    expect(table.locator("[aria-sort]")).to_have_text("model.width")
    widths = column(table, 7).all_inner_texts()
    link(table, "Next").click()
    expect(table).to_contain_text("26\N{EN DASH}50 of 60")
    widths = [int(width) for width in widths + column(table, 7).all_inner_texts()]
    assert len(widths) == 50 and widths == sorted(widths)

    page.goto(path)
    for row in range(3):
        table.get_by_role("checkbox").nth(row).check()
    press(page, "Compare the ticked")
    expect(page.locator(".chart h3")).to_have_text(["training / loss", "validation / loss"])
    expect(page.locator(".chart li")).to_have_count(6)
    headings = page.locator("#comparison thead")
    expect(headings).to_contain_text("model.dropout")
    expect(headings).not_to_contain_text("epochs")
    review(page, "comparison")
    link(page, f"Leave out trial {best}").click()
    expect(page.locator(".chart li")).to_have_count(4)
    page.get_by_label("Number of a trial").fill(str(best))
    press(page, "Add")
    expect(page.locator(".chart li")).to_have_count(6)

    link(page, "File").click()
    expect(page.locator("#file-text")).to_contain_text("vals: [sgd, adam, rmsprop]")
    review(page, "experiment-file")


def test_brushes_and_typed_ranges_keep_the_same_trials(page, search, owner):
    path, _ = search
    trials = owner.get(f"/api/v2{path}/trials?order=best").json()["data"]
    page.goto(f"{path}/hyperparameters")
    expect(page.locator("#count")).to_have_text("60 of 60 trials")

    def brush(axis, upper, lower):
        """From beside one tick's label to beside another's."""
        group = page.locator(".axis").filter(has_text=axis)
        left = group.locator(".grip").bounding_box()["x"] + 20
        for label, act in ((upper, page.mouse.down), (lower, page.mouse.up)):
            box = group.get_by_text(label, exact=True).bounding_box()
            page.mouse.move(left, box["y"] + box["height"] / 2)
            act()

    brush("rate", "0.01", "0.0001")
    brush("optimizer", "rmsprop", "adam")
    page.get_by_text("Type the ranges").click()
    page.get_by_label("model.width: From").fill("100")
    low, high = (float(page.get_by_label(f"rate: {end}").input_value()) for end in ("From", "To"))
    assert (low, high) == pytest.approx((1e-4, 0.01), rel=0.1)
    kept = [
        f"Trial {trial['id']}"
        for trial in trials
        if low <= (values := trial["hyperparameters"])["rate"] <= high
        and values["optimizer"] != "sgd"
        and values["model"]["width"] >= 100
    ]
    expect(page).to_have_url(re.compile("axis1=100_Infinity"))
    review(page, "hyperparameters")
    page.reload()
    expect(page.locator("#count")).to_have_text(f"{len(kept)} of 60 trials")
    expect(page.locator("polyline:not(.out)")).to_have_count(len(kept))
    expect(column(page, 1)).to_have_text(kept[:8])
    link(page, "Compare these").click()
    expect(column(page.locator("#comparison"), 1)).to_have_text(kept[:8])


def test_addresses_that_lead_nowhere_or_to_anothers_work(owner_http, api, search):
    path, _ = search
    api.as_user("other")
    other = StoredExperiment(api, "other", name="private-work")
    theirs, trial = f"/experiments/{other.id}", other.trials[0]
    statuses = {
        **{theirs + end: 403 for end in ("", "/file", "/points", "/curves?name=loss", "/code")},
        f"/trials/{trial.id}": 403,
        f"/checkpoints/{trial.save(1)}": 403,
        f"/experiments/new?fork={other.id}": 403,
        "/experiments/999": 404,
        f"{path}/compare?trial=999": 404,
        f"{path}/compare?" + "&".join(f"trial={number}" for number in range(17)): 400,
        f"{path}?order=none": 400,
        f"{path}/curves?name=loss&start=nan": 400,
        f"{path}/curves?name=loss&start=-5&end=1e300": 200,
        f"{path}/compare": 200,
        f"{path}?page=99": 303,
        "/experiments?page=99": 303,
    }
    answers = {address: owner_http.get(address) for address in statuses}
    assert {address: answer.status_code for address, answer in answers.items()} == statuses
    assert not any("private-work" in answer.text for answer in answers.values())
    assert "No experiment matches" in owner_http.get("/experiments?state=paused").text
