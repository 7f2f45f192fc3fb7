"""The chart, on a trial's page."""

import re

from playwright.sync_api import expect

from tests.support.browser import press, review
from tests.support.stored_trials import StoredExperiment

PICTURE = "canvas => canvas.toDataURL()"


def test_a_chart_is_read_zoomed_and_tuned_and_outlasts_an_outage(page, api, api_lifetime):
    [trial] = StoredExperiment(api, "owner").trials
    wild = [1e-300, 1e299, 0, -1, "NaN", "-Infinity", 5e-324]
    trial.send(*(("training", step, {"loss": step + 1}) for step in range(4000)))
    trial.send(*(("training", n, {"wild": v, "zero": 0}) for n, v in enumerate(wild)))
    page.goto(f"/trials/{trial.id}")
    expect(page.locator(".chart[data-state=ready]")).to_have_count(3)
    chart = page.get_by_role("figure", name="loss")
    plot, speech = chart.get_by_role("img"), chart.locator("[aria-live]")

    # Steps next to each other are there only once the zoom has fetched them.
    box = plot.locator(".u-over").bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + 50)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 0.53, box["y"] + 50, steps=3)
    page.mouse.up()
    expect(page.get_by_role("button", name="Reset zoom")).to_have_count(3)
    expect(chart).to_have_attribute("aria-busy", "false")
    plot.press("Home")
    step = int(re.match(r"Step ([\d,]+),", speech.text_content())[1].replace(",", ""))
    assert 1950 < step < 2050
    plot.press("ArrowRight")
    expect(speech).to_have_text(f"Step {step + 1:,}, training {step + 2:,}")

    pictures = {plot.locator("canvas").evaluate(PICTURE)}
    chart.get_by_label("Smoothing").fill("0.9")
    pictures.add(plot.locator("canvas").evaluate(PICTURE))
    plot.press("0")
    expect(page.get_by_role("button", name="Reset zoom")).to_have_count(0)
    expect(chart).to_have_attribute("aria-busy", "false")
    pictures.add(plot.locator("canvas").evaluate(PICTURE))
    for switch in page.get_by_label("Log scale").all():
        switch.check()
    pictures.add(plot.locator("canvas").evaluate(PICTURE))
    assert len(pictures) == 4

    page.reload()
    expect(chart.get_by_label("Log scale")).to_be_checked()
    expect(chart.get_by_label("Smoothing")).to_have_value("0.9")
    figures = page.get_by_role("figure", name="wild").get_by_role("cell")
    expect(figures).to_have_text(["1e-300", "4.941e-324", "-1", "1e+299"])
    review(page, "charts-odd-values")
    line = chart.get_by_role("button", name="training")
    line.click()
    expect(line).to_have_attribute("aria-pressed", "false")

    api_lifetime.close()
    plot.press("0")
    expect(chart.get_by_role("alert")).to_contain_text("The REST server is not answering.")
    with page.expect_request("**/curves?name=loss*"):
        press(chart, "Try again")
