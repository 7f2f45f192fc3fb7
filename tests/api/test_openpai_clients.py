"""The server against OpenPAI's own client, and its own description of the API."""

import json
import subprocess

import jsonschema
import yaml

from pai_platform.jobs import Outcome
from tests.support.api_server import ADMIN_PASSWORD, PASSWORD
from tests.support.stored_jobs import StoredJob, add_machine, v1_job, v2_job

NOT_SERVED = {"/api/v2/kubernetes/nodes", "/api/v2/kubernetes/pods", "/api/v2/alerts"}
REDIRECTS = {"/api/v2/authn/oidc/login", "/api/v2/authn/oidc/logout"}


def test_openpais_sdk_logs_in_submits_lists_reads_and_stops(api, node_folder):
    task = json.dumps({"url": api.url, "password": ADMIN_PASSWORD, "job": v2_job()})
    command = ["node", "openpai_client.js"]
    result = subprocess.run(command, cwd=node_folder, input=task, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    seen = json.loads(result.stdout)

    assert (seen["user"], seen["info"]["launcherType"]) == ("researcher", "k8s")
    assert seen["members"] == [{"username": "researcher", "clusterAdmin": False}]
    assert list(seen["clusters"]) == ["default", "vision"]
    assert [(job["name"], job["state"]) for job in seen["list"]] == [("train", "WAITING")]
    assert seen["waiting"]["tags"] == ["best"]
    assert seen["config"] == v2_job()
    assert seen["task"]["taskState"] == "WAITING"
    assert api.anonymous.get(seen["logs"]["locations"][0]["uri"]).status_code == 200
    assert seen["events"]["data"][0]["reason"] == "Submitted"
    assert seen["conflict"] == [409, "ConflictJobError"]
    assert (seen["stopped"]["jobStatus"]["executionType"], seen["stopped"]["tags"]) == ("STOP", [])


class Swagger:
    """Makes calls, and holds each answer against the published description."""

    def __init__(self, path, client):
        self.description = with_nulls(yaml.safe_load(path.read_text()))
        # Its list of error codes lacks one that its own example gives.
        response = self.description["components"]["schemas"]["Response"]
        response["properties"]["code"]["enum"].append("NoStorageError")
        self.client, self.called = client, set()
        self.names = {"user": "admin", "group": "lab", "vc": "default", "storage": "none"}
        self.names |= {"jobAttemptId": 0, "attemptIndex": 0, "taskAttemptId": 0, "taskIndex": 0}
        self.names |= {"taskRoleName": "worker", "job": "train"}

    def operations(self):
        paths = self.description["paths"]
        return {(m, path) for path in paths for m in paths[path] if m != "parameters"}

    def call(self, method, route, body=None, query="", status=None, **names):
        route = f"/api/v2{route}"
        path = route.format(**self.names | names) + query
        response = self.client.request(method, path, json=body)
        assert response.status_code == status if status else response.is_success, response.text
        documented = self.description["paths"][route][method]["responses"][
            str(response.status_code)
        ]
        if reference := documented.get("$ref"):
            documented = self.description["components"]["responses"][reference.split("/")[-1]]
        for media_type, content in documented.get("content", {}).items():
            assert response.headers["Content-Type"].startswith(media_type)
            if media_type == "application/json":
                schema = {
                    "allOf": [content["schema"]],
                    "components": self.description["components"],
                }
                jsonschema.Draft4Validator(schema).validate(response.json())
        self.called.add((method, route))
        return response


def with_nulls(node):
    """OpenAPI 3.0's `nullable`, in JSON Schema's words."""
    if isinstance(node, list):
        return [with_nulls(item) for item in node]
    if not isinstance(node, dict):
        return node
    node = {str(key): with_nulls(value) for key, value in node.items()}
    return {"anyOf": [node, {"type": "null"}]} if node.pop("nullable", False) else node


def test_every_operation_of_openpais_description_is_answered_as_described(api, admin, samples):
    swagger = Swagger(samples / "openpai/api/swagger-v1.8.0.yaml", admin)
    call, job = swagger.call, "/jobs/{user}~{job}"
    add_machine(api.database)

    call("post", "/authn/basic/login", {"username": "admin", "password": ADMIN_PASSWORD})
    call("post", "/authn/basic/login", {"username": "admin", "password": "wrong"}, status=400)
    call("delete", "/tokens/{token}", token=call("post", "/tokens/application").json()["token"])
    for status in (201, 409):
        call("post", "/users", {"username": "new", "password": PASSWORD}, status=status)
    call("put", "/users", {"data": {"username": "new", "email": "new@example.org"}})
    call("put", "/users/me", {"data": {"username": "admin", "extension": {"a": 1}}})
    call("post", "/groups", {"groupname": "lab"})
    call("put", "/groups", {"data": {"groupname": "lab", "description": "A lab."}})
    for method in ("put", "delete"):
        call(method, "/users/{user}/group/", {"groupname": "lab"})
    call("put", "/users/{user}/grouplist/", {"grouplist": ["lab"]}, user="new")
    for status in (202, 409):
        call("post", "/jobs", v2_job(instances=2), status=status)
    for method in ("put", "delete"):
        call(method, f"{job}/tag", {"value": "best"})
    call("get", job, status=404, job="none")

    def read_everything():
        call("get", "/jobs", query="?withTotalCount=true")
        for method, path in sorted(swagger.operations()):
            if method == "get" and path not in {
                *NOT_SERVED,
                *REDIRECTS,
                "/api/v2/storages/{storage}",
            }:
                call(method, path.removeprefix("/api/v2"))

    read_everything()
    stored = StoredJob(api, "admin").start()
    read_everything()
    stored.end(Outcome.FAILED, 1, retry=True)
    call("put", f"{job}/executionType", {"value": "STOP"})
    read_everything()
    stored.end(Outcome.STOPPED)
    read_everything()

    call("get", "/storages/{storage}", status=404)
    call("delete", "/users/{user}", status=403)
    call("delete", "/users/{user}", user="new")
    call("delete", "/groups/{group}")
    call("delete", "/authn/basic/logout")
    call("get", "/tokens", status=401)
    assert {path for _, path in swagger.operations() - swagger.called} == NOT_SERVED | REDIRECTS


def test_a_v1_detail_has_the_keys_of_one_that_openpai_gave(api, owner, samples):
    real = json.loads((samples / "openpai/api/real-v1-job-detail-response-2019.json").read_text())
    owner.post("/api/v1/jobs", json=v1_job())
    StoredJob(api, "owner").start()
    ours = owner.get("/api/v1/jobs/train").json()

    assert set(real["jobStatus"]) <= set(ours["jobStatus"])
    for key in ("state", "subState", "executionType", "retryDetails", "appProgress", "appExitType"):
        assert ours["jobStatus"][key] == real["jobStatus"][key]
    real_task = real["taskRoles"]["test_master"]["taskStatuses"][0]
    assert set(real_task) <= set(ours["taskRoles"]["worker"]["taskStatuses"][0])
