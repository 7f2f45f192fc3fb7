import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from pai_platform.jobs import Outcome
from tests.support.stored_jobs import StoredJob, add_machine, v1_job, v2_job

JOBS = "/api/v2/jobs"
JOB = f"{JOBS}/owner~train"
YAML = {"Content-Type": "text/yaml"}


def status(client, path=JOB):
    return client.get(path).raise_for_status().json()["jobStatus"]


def refusal(response):
    return response.status_code, response.json()["code"]


def test_a_job_waits_with_its_reason_then_runs_and_succeeds(api, owner):
    accepted = owner.post(JOBS, content=yaml.safe_dump(v2_job(instances=2)), headers=YAML)
    assert accepted.status_code == 202
    assert accepted.json().items() >= {"name": "train", "username": "owner", "warnings": []}.items()

    job = StoredJob(api, "owner")
    job.wait("No machine has a free GPU.", place=3)
    waiting = {
        "state": "WAITING",
        "waitingReason": "No machine has a free GPU.",
        "queuePosition": 3,
    }
    assert status(owner).items() >= waiting.items()
    assert owner.get(JOBS).json()[0].items() >= waiting.items()

    job.start()
    detail = owner.get(JOB).json()
    assert (detail["jobStatus"]["state"], detail["jobStatus"]["waitingReason"]) == ("RUNNING", None)
    first, second = detail["taskRoles"]["worker"]["taskStatuses"]
    assert (first["containerIp"], first["containerPorts"]) == ("192.0.2.7", {"http": "15000,15001"})
    assert (second["taskIndex"], second["taskState"], second["containerIp"]) == (1, "WAITING", None)

    job.end()
    ended = status(owner)
    assert (ended["state"], ended["subState"], ended["appExitCode"]) == (
        "SUCCEEDED",
        "Completed",
        0,
    )
    assert 1e12 < ended["submissionTime"] <= ended["launchedTime"] <= ended["completedTime"] < 1e13


def test_each_version_of_the_api_has_its_own_states_and_exit_codes(api, owner):
    def seen(name):
        both = [status(owner, f"/api/v1/jobs/{name}"), status(owner, f"{JOBS}/owner~{name}")]
        return [(job["state"], job["appExitCode"]) for job in both]

    for name in ("stopped", "failed", "no-image"):
        owner.post(JOBS, json=v2_job(name)).raise_for_status()
    StoredJob(api, "owner", "failed").start().end(Outcome.FAILED, 3)
    StoredJob(api, "owner", "no-image").end(Outcome.CANNOT_START)
    job = StoredJob(api, "owner", "stopped").start()
    assert (
        owner.put("/api/v1/jobs/stopped/executionType", data={"value": "STOP"}).status_code == 202
    )

    assert seen("stopped") == [("RUNNING", None), ("STOPPING", None)]
    job.end(Outcome.STOPPED)
    assert seen("stopped") == [("STOPPED", -7351), ("STOPPED", -210)]
    assert seen("failed") == [("FAILED", 3), ("FAILED", 3)]
    assert seen("no-image") == [("FAILED", -1), ("FAILED", -1)]
    again = owner.put(f"{JOBS}/owner~stopped/executionType", json={"value": "START"})
    assert refusal(again) == (409, "ConflictJobError")


def test_a_faulty_file_is_refused_with_each_line_and_fix(owner):
    text = yaml.safe_dump(v2_job()).replace("instances", "instanses").replace("cpu: 1", "cpu: many")
    response = owner.post(JOBS, content=text, headers=YAML)
    assert refusal(response) == (400, "InvalidProtocolError")
    lines = {
        n for n, line in enumerate(text.split("\n"), 1) if "instanses" in line or "many" in line
    }
    problems = response.json()["problems"]
    assert {problem["where"] for problem in problems} == {f"job file:{line}" for line in lines}
    assert all(problem["fix"] in response.json()["message"] for problem in problems)
    assert refusal(owner.post("/api/v1/jobs", json={"jobName": "x"}))[1] == "InvalidParametersError"
    assert owner.get(JOBS).json() == []


def test_files_are_taken_as_people_save_and_send_them(owner):
    for encoding in ("utf-8-sig", "utf-16"):
        text = yaml.safe_dump(v2_job(encoding)).replace("\n", "\r\n")
        # This is what curl calls a file that it is told nothing about.
        headers = {"Content-Type": "application/x-www-form-urlencoded"}
        assert owner.post(JOBS + "/", content=text.encode(encoding), headers=headers).is_success


def test_a_v1_job_may_come_as_a_nested_form(owner):
    form = {
        "jobName": "train",
        "image": "paictl/python:bundled",
        "taskRoles[0][name]": "worker",
        "taskRoles[0][taskNumber]": "2",
        "taskRoles[0][command]": "echo a=b & echo é",
    }
    assert owner.put("/api/v1/jobs/train", data=form).status_code == 202
    assert owner.get("/api/v1/jobs").json()[0]["totalTaskNumber"] == 2
    config = owner.get("/api/v1/jobs/train/config").json()
    assert config["taskRoles"][0]["command"] == "echo a=b & echo é"


def test_a_v1_job_reads_back_as_submitted_under_each_of_its_addresses(owner, admin):
    job = v1_job("a~b.c")
    assert owner.post("/api/v1/user/owner/jobs", json=job).status_code == 202
    for path in ("v1/jobs/", "v1/jobs/owner~", "v1/user/owner/jobs/", "v2/user/owner/jobs/"):
        assert owner.get(f"/api/{path}a~b.c/config").json() == job
    assert admin.get(f"{JOBS}/owner~a~b.c").json()["name"] == "a~b.c"
    assert refusal(owner.put("/api/v1/jobs/other", json=job)) == (400, "InvalidParametersError")
    assert refusal(owner.get("/api/v1/jobs/a~b.c/ssh")) == (404, "NoJobSshInfoError")


def test_a_bare_name_is_never_guessed_between_two_users(api, owner, admin):
    owner.post(JOBS, json=v2_job())
    assert status(admin, "/api/v1/jobs/train")["username"] == "owner"
    api.as_user("other").post(JOBS, json=v2_job())
    assert status(owner, "/api/v1/jobs/train")["username"] == "owner"
    assert "user~job" in admin.delete("/api/v1/jobs/train").json()["message"]


def test_what_is_ignored_in_a_file_is_warned_of(owner):
    extras = {"com.microsoft.pai.runtimeplugin": [{"plugin": "tensorboard"}]}
    response = owner.post("/api/v1/jobs", json=v2_job(extras=extras))
    assert "tensorboard" in response.json()["warnings"][0]["cause"]
    assert "tensorboard" in response.headers["X-Warning"]
    warnings = owner.get(f"{JOB}/events", params={"type": "Warning"}).json()
    assert (warnings["totalCount"], warnings["data"][0]["reason"]) == (1, "FileWarning")


def test_secrets_never_read_back(owner):
    job = v2_job(secrets={"key": "hunter2-hunter2"})
    job["taskRoles"]["worker"]["commands"] = ["echo <% $secrets.key %>"]
    owner.post(JOBS, content=yaml.safe_dump(job), headers=YAML).raise_for_status()
    config = owner.get(f"{JOB}/config")
    assert config.headers["Content-Type"].startswith("text/yaml")
    assert yaml.safe_load(config.text)["secrets"] == "******"
    for route in ("", "/config", "/events", "/job-attempts"):
        assert "hunter2" not in owner.get(JOB + route).raise_for_status().text


def test_one_of_several_submissions_of_a_name_wins(owner):
    with ThreadPoolExecutor(6) as pool:
        responses = pool.map(lambda _: owner.post(JOBS, json=v2_job()), range(6))
    assert sorted(response.status_code for response in responses) == [202] + [409] * 5


def test_a_virtual_cluster_must_exist_and_be_open_to_the_user(owner, admin):
    def submit(cluster):
        return owner.post(JOBS, json=v2_job(defaults={"virtualCluster": cluster}))

    assert refusal(submit("defualt")) == (404, "NoVirtualClusterError")
    assert refusal(submit("vision")) == (403, "ForbiddenUserError")
    admin.put("/api/v1/user/owner/virtualClusters", data={"virtualClusters": "vision"})
    assert submit("vision").status_code == 202


def test_a_job_that_can_never_fit_is_refused_naming_the_largest_machine(api, owner):
    add_machine(api.database, "node-1", gpus=2)
    response = owner.post(JOBS, json=v2_job(gpus=4))
    assert refusal(response) == (400, "NoEnoughQuotaError")
    assert "node-1" in response.json()["message"]


def test_only_a_job_that_has_ended_can_be_deleted_and_its_name_is_then_free(api, owner):
    owner.post(JOBS, json=v2_job())
    job = StoredJob(api, "owner").start().write(b"old output")
    assert refusal(owner.delete(JOB)) == (409, "ConflictJobError")
    job.end()
    assert owner.delete(JOB).status_code == 202
    assert refusal(owner.get(JOB)) == (404, "NoJobError")
    assert not list(api.settings.artifact_folder.rglob("*.log"))
    assert owner.post(JOBS, json=v2_job()).status_code == 202


def test_tags_are_added_once_and_removed(owner):
    owner.post(JOBS, json=v2_job())
    for tag in ("best", "<b>é</b>", "best"):
        assert owner.put(f"{JOB}/tag", json={"value": tag}).status_code == 200
    assert owner.get(JOB).json()["tags"] == ["best", "<b>é</b>"]
    removal = {"content": json.dumps({"value": "best"})}
    assert owner.request("DELETE", f"{JOB}/tag", **removal).status_code == 200
    assert owner.request("DELETE", f"{JOB}/tag", **removal).status_code == 404
    assert owner.get(JOBS).json()[0]["tags"] == ["<b>é</b>"]


def test_earlier_attempts_stay_readable(api, owner):
    owner.post(JOBS, json=v2_job(jobRetryCount=1))
    StoredJob(api, "owner").start().end(Outcome.FAILED, 7, retry=True).start()

    attempts = owner.get(f"{JOB}/job-attempts").json()
    seen = [(a["attemptIndex"], a["state"], a["exitCode"], a["isLatest"]) for a in attempts]
    assert seen == [(1, "RUNNING", None, True), (0, "FAILED", 7, False)]
    assert owner.get(f"{JOB}/job-attempts/0").json() == attempts[1]
    first = status(owner, f"{JOB}/attempts/0")
    assert (first["state"], first["attemptState"], first["retries"]) == ("RUNNING", "FAILED", 1)
    task = owner.get(f"{JOB}/attempts/0/taskRoles/worker/taskIndex/0/attempts").json()
    assert [run["containerExitCode"] for run in task["attempts"]] == [7]


@pytest.mark.parametrize(
    ("route", "code"),
    [("attempts/9", "NoJobError"), ("attempts/0/taskRoles/ps/taskIndex/0/attempts", "NoTaskError")],
)
def test_a_missing_part_of_a_job_is_named(owner, route, code):
    owner.post(JOBS, json=v2_job())
    assert refusal(owner.get(f"{JOB}/{route}")) == (404, code)
