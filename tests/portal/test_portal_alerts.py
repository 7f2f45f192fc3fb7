"""The Alerts page, before a real Prometheus."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import review
from tests.support.prometheus import running_prometheus

MARKUP = "<img src=x onerror=alert(1)>"
ALERTS = [
    {
        "alertname": "GpuFaulty",
        "severity": "warning",
        "machine": "gpu-07",
        "summary": f"Card 3 of gpu-07 takes no jobs. nvidia-smi says: {MARKUP}",
        "fix": "Run `nvidia-smi` and `sudo dmesg | grep Xid` there.",
    },
    {
        "alertname": "MachineDown",
        "severity": "critical",
        "machine": "gpu-02",
        "summary": "gpu-02 does not answer. Its tasks will run again elsewhere.",
        "fix": "Check its power and its network. It joins the cluster again by itself.",
    },
    {"alertname": "AnAdminsOwnRule"},
]


@pytest.fixture
def prometheus(tmp_path, alerts):
    with running_prometheus(tmp_path, alerts=alerts) as server:
        yield server


@pytest.fixture
def changes(prometheus):
    return {"monitoring": prometheus.settings}


@pytest.mark.parametrize("alerts", [ALERTS])
def test_an_admin_sees_each_cause_and_fix_and_an_outage_is_not_silence(admin_page, prometheus):
    page = admin_page
    page.goto("/alerts")
    expect(page.get_by_role("article")).to_have_count(3)
    first = page.get_by_role("article").first
    for text in ("MachineDown", "Critical", "gpu-02 does not answer", "Check its power"):
        expect(first).to_contain_text(text)
    assert "focus=machine%3Agpu-02" in first.get_by_role("link").get_attribute("href")
    expect(page.get_by_text(MARKUP)).to_be_visible()
    review(page, "alerts-full")

    prometheus.process.kill()
    prometheus.process.wait()
    page.reload()
    expect(page.get_by_role("main")).to_contain_text("paictl service start -n prometheus")
    expect(page.get_by_text("No alert is firing")).to_have_count(0)
    review(page, "alerts-off")


@pytest.mark.parametrize("alerts", [[]])
def test_with_none_it_says_so_to_admins_alone(admin_page, owner_http):
    assert owner_http.get("/alerts").status_code == 403
    admin_page.goto("/alerts")
    expect(admin_page.get_by_text("No alert is firing")).to_be_visible()
    review(admin_page, "alerts-empty")
