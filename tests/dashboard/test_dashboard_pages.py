"""The pages, in Chromium."""

import re
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

from playwright.sync_api import expect

from pai_formats.health.services import Switch
from pai_management.services import Selection, load_catalog, read_status
from pai_management.services.records import Record, write_record
from pai_platform.self_test_history import Run, extend_history
from tests.support.browser import confirm, press, review
from tests.support.dashboard import (
    add_event,
    add_node,
    add_pod,
    add_pod_of,
    add_task,
    roll_out,
    start_service,
)
from tests.support.kubernetes import stand_in_kubelet

MARKUP = "<img src=x onerror=alert(1)>"


def names(page):
    return page.locator("#rows tbody th > a")


def test_from_openpais_address_to_a_stuck_pod_that_is_deleted(plane, blank_page, token):
    page = blank_page
    add_node(plane, "one", images=["docker.io/library/busybox:1.37", "pai.internal/python:latest"])
    add_pod(plane, "a-healthy-one", "one")
    add_pod(plane, "zeppelin", "one", waiting="ImagePullBackOff", image="team/absent:1")
    add_task(plane, "ada~train", "one", waiting="ErrImagePull", image="pai.internal/pytorch")

    page.goto("/#!/pod?namespace=default")
    page.get_by_label("Token").fill(token)
    review(page, "login")
    press(page, "Sign in")
    page.wait_for_url("pods?namespace=default")
    expect(names(page)).to_have_text(["zeppelin", "a-healthy-one"])
    stuck = page.get_by_role("region", name="Stuck on an image").get_by_role("listitem")
    expect(stuck).to_have_count(2)
    expect(stuck.first).to_contain_text("Pod zeppelin on one cannot get the image team/absent:1.")
    expect(stuck.first).to_contain_text("not found")
    expect(stuck.first).to_contain_text("Check the name, the registry's login")
    expect(stuck.last).to_contain_text("paictl image push -p DIR -n pytorch")
    review(page, "pods")

    page.get_by_role("link", name="Images").click()
    expect(page.locator("#rows tbody tr")).to_have_text(
        [
            re.compile(r"docker.io/team/absent:1\s+1 pod is stuck\s+1\s+0"),
            re.compile(r"pai.internal/pytorch:latest\s+1 pod is stuck"),
            re.compile(r"busybox:1.37\s+1\s+1\s+300 MiB"),
            re.compile(r"python:latest\s+0\s+1"),
        ]
    )
    review(page, "images")
    names(page).first.click()
    expect(names(page)).to_have_text(["zeppelin"])

    press(page, "Delete zeppelin")
    expect(page.get_by_role("alertdialog")).to_contain_text("Nothing will replace it.")
    confirm(page)
    expect(page.locator("#done")).to_have_text("zeppelin is being deleted.")
    expect(stuck).to_have_count(0)
    assert plane.get("/api/v1/namespaces/default/pods/zeppelin")["metadata"]["deletionTimestamp"]

    for old, new in [("#!/node/one", "nodes/one"), ("#/deployment?namespace=_all", "workloads")]:
        page.goto(f"/{old}")
        page.wait_for_url(new)


def test_a_pod_shows_its_log_and_events_as_text_and_no_secret(plane, page):
    variables = [
        {"name": "TYPED", "value": "hunter2"},
        {"name": "KEPT", "valueFrom": {"secretKeyRef": {"name": "vault", "key": "key"}}},
    ]
    parts = {"env": variables, "args": ["--password=hunter2"], "restarts": 2}
    metadata = {"annotations": {"applied": "hunter2"}, "labels": {"app": "wiki"}}
    logs = {
        ("wiki", "main", False): "first\n" + "middle\n" * 3000 + f"{MARKUP}\n",
        ("wiki", "main", True): "It crashed.\n",
    }
    with stand_in_kubelet(plane, logs) as kubelet:
        add_node(plane, "one", kubelet=kubelet)
        pod = add_pod(plane, "wiki", "one", metadata=metadata, **parts)
        add_event(plane, pod, "Pulled", "The image is there.", "Normal")
        add_event(plane, pod, "Unhealthy", MARKUP)

        page.goto("containers?search=WIKI+busybox")
        review(page, "containers")
        names(page).click()
        expect(page.locator("#pod-log")).to_contain_text(MARKUP)
        expect(page.locator("#pod-log")).not_to_contain_text("first")
        expect(page.locator("#events")).to_contain_text(MARKUP)
        expect(page.get_by_text("KEPT (Secret vault)")).to_be_visible()
        assert "hunter2" not in page.content()
        review(page, "pod")

        with page.expect_download() as download:
            page.get_by_role("link", name="Download").click()
        assert download.value.path().read_text() == logs["wiki", "main", False]
        page.get_by_role("link", name="The run before").click()
        expect(page.locator("#pod-log")).to_contain_text("It crashed.")

    page.get_by_role("link", name="Events").click()
    expect(page.locator("#rows tbody th")).to_contain_text(["Unhealthy", "Pulled"])
    review(page, "events")
    page.get_by_role("link", name="Warnings").click()
    expect(page.locator("#rows tbody th")).to_have_count(1)

    waiting = add_pod(plane, "waiting", "one", waiting="ContainerCreating")
    add_event(plane, waiting, "FailedMount", 'secret "absent" not found')
    page.goto("pods/default/waiting")
    expect(page.get_by_text("Pod waiting on one cannot mount a volume.")).to_be_visible()
    expect(page.get_by_text("It has not started, so it has no log.")).to_be_visible()
    review(page, "pod-waiting")


def test_a_node_is_drained_after_a_question_that_names_the_losses(plane, page):
    add_node(plane, "master", is_master=True)
    add_node(plane, "one", gpus=8)
    add_node(plane, "two", is_ready=False)
    add_task(plane, "ada~train", "one", gpus=2)
    add_pod(plane, "by-hand", "one")

    page.goto("nodes")
    expect(names(page)).to_have_text(["two", "master", "one"])
    expect(page.locator("#rows tbody tr").last).to_contain_text("2 / 8")
    review(page, "nodes")
    names(page).last.click()
    expect(names(page)).to_have_text(["by-hand", "train-0"])
    review(page, "node")
    press(page, "Drain")
    question = page.get_by_role("alertdialog")
    expect(question).to_contain_text("1 job goes back to the queue, and loses no retry.")
    expect(question).to_contain_text("Nothing will replace by-hand.")
    press(page, "Cancel")
    assert not plane.get("/api/v1/nodes/one")["spec"]

    press(page, "Drain")
    confirm(page)
    expect(page.locator("#done")).to_have_text("one is cordoned, and 2 pods are told to leave.")
    expect(page.get_by_text("Terminating")).to_have_count(2)
    press(page, "Uncordon")
    confirm(page)
    expect(page.get_by_role("button", name="Cordon", exact=True)).to_be_visible()

    page.goto("nodes/master")
    expect(page.get_by_text("master holds the platform")).to_be_visible()
    expect(page.locator("#summary button")).to_have_count(0)


def test_lists_are_searched_paged_and_divided_by_namespace(plane, page):
    for empty in ("nodes", "pods", "containers", "images", "events"):
        page.goto(empty)
        expect(page.get_by_role("heading", name=f"No {empty}")).to_be_visible()
    review(page, "events-empty")

    for number in range(52):
        add_pod(plane, f"pod-{number:02}", "one")
    add_pod(plane, "pod-51", "one", "kube-system")
    page.goto("pods")
    expect(page.get_by_text("1\N{EN DASH}50 of 53")).to_be_visible()
    page.get_by_label("Namespace").select_option("default")
    press(page, "Search")
    page.wait_for_url(re.compile("namespace=default"))
    page.get_by_role("link", name="Next").click()
    expect(names(page)).to_have_text(["pod-50", "pod-51"])
    page.goto("pods?page=99&search=POD-51")
    expect(names(page)).to_have_count(2)
    page.get_by_role("searchbox").fill(MARKUP)
    press(page, "Search")
    expect(page.get_by_role("heading", name="Nothing matches")).to_be_visible()
    review(page, "pods-no-match")
    assert page.goto("pods?page=0").status == 400
    assert page.goto("pods/default/absent").status == 404


def test_services_are_as_service_status_says_with_the_tests_history(plane, config, page):
    page.goto("services")
    expect(page.get_by_role("heading", name="No run yet")).to_be_visible()
    review(page, "services-empty")

    [gateway], [portal], [firewall], [test] = (
        start_service(plane, config, name)
        for name in ("pylon", "webportal", "job-firewall", "end-to-end-test")
    )
    roll_out(plane, gateway, ready=0)
    add_pod_of(plane, gateway, "one", waiting="ErrImageNeverPull")
    roll_out(plane, firewall, ready=1, wanted=2)
    unwired = add_pod_of(plane, firewall, "two", waiting="ContainerCreating")
    add_event(plane, unwired, "FailedCreatePodSandBox", "no bridge")
    roll_out(plane, portal, ready=0)
    roll_out(plane, test)
    write_record(plane.api, "registry", Record(Switch.OFF))
    history, start = None, datetime.now(UTC) - timedelta(days=1)
    for number in range(33):
        ok, at = number not in (12, 30, 31, 32), start + number * timedelta(minutes=30)
        detail = "a job ran on one." if ok else f"The job failed. {MARKUP}"
        history = extend_history(history, Run(at=at, ok=ok, seconds=5 + number % 4, detail=detail))
    result = {"ok": "false", "result": "Failed today: The job failed.", "history": history}
    plane.patch("/api/v1/namespaces/pai/configmaps/end-to-end-test-result", {"data": result})

    cluster = SimpleNamespace(api=plane.api, config=config)
    statuses = read_status(cluster, load_catalog(config.folder), Selection())
    assert {each.state for each in statuses} == {"ready", "not ready", "failing", "stopped", "off"}
    page.reload()
    rows = page.locator("#services tbody tr")
    expect(rows).to_have_count(len(statuses))
    for status in statuses:
        row = rows.filter(has=page.get_by_text(re.compile(rf"^\s*{status.name}(\s|$)")))
        expect(row.locator(".badge")).to_have_text(status.state.capitalize())
        expect(row).to_contain_text(status.detail.replace("`", ""))
    expect(page.get_by_text("Runs that passed: 29 of 33.")).to_be_visible()
    latest = page.get_by_role("group", name="Latest runs").locator("tbody tr").first
    expect(latest).to_contain_text(MARKUP)
    expect(latest).to_contain_text("3 times in a row")
    review(page, "services")

    page.get_by_role("link", name="Workloads").click()
    expect(page.get_by_role("row", name="job-firewall")).to_contain_text("1 of 2 ready")
    review(page, "workloads")
    page.get_by_role("link", name="pylon").click()
    expect(names(page)).to_have_text(["pylon-one"])
