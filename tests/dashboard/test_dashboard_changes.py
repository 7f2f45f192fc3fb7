"""Deleting, cordoning and draining, and what the audit log keeps of them."""

from pai_formats.jobs import parse_job
from pai_platform.jobs import completion
from pai_platform.jobs.controller import diagnosis, views
from tests.support.api_server import serving
from tests.support.dashboard import add_node, add_pod, add_task
from tests.support.job_texts import job_text
from tests.support.sshd import wait_until


def leaving(plane):
    pods = (pod["metadata"] for pod in plane.get("/api/v1/pods")["items"])
    return {pod["name"] for pod in pods if "deletionTimestamp" in pod}


def is_cordoned(plane, name):
    return plane.get(f"/api/v1/nodes/{name}")["spec"].get("unschedulable", False)


def test_a_drain_evicts_what_can_move_and_costs_a_job_no_retry(plane, http):
    add_node(plane, "one")
    add_task(plane, "ada~train", "one")
    add_task(plane, "ada~done", "one", exit_code=0)
    add_task(plane, "ada~elsewhere", "two")
    add_pod(plane, "dns", "one", "kube-system", owner="ReplicaSet", waiting="ErrImagePull")
    add_pod(plane, "firewall", "one", "pai", owner="DaemonSet")
    add_pod(plane, "static", "one", "kube-system", owner="Node")

    assert http.post("/nodes/one/drain").is_redirect
    assert is_cordoned(plane, "one")
    assert leaving(plane) == {"train-0", "dns"}
    assert plane.get("/api/v1/namespaces/pai-jobs/pods/done-0")

    # The task dies of the signal, and the scheduler reads that with its own eyes.
    killed = {"name": "main", "state": {"terminated": {"exitCode": 143}}}
    status = {"phase": "Failed", "containerStatuses": [killed]}
    evicted = plane.set_status("/api/v1/namespaces/pai-jobs/pods/train-0", status)
    job = parse_job(job_text(), "job.yaml").job
    result = diagnosis.ending(views.read_pod(evicted, "pai-jobs"), job.roles[0])
    assert "Eviction" in result.message
    assert completion.runs_again(job, result.outcome, user_retries=99)

    assert http.post("/nodes/one/uncordon").is_redirect
    assert not is_cordoned(plane, "one")


def test_a_drain_names_what_a_disruption_budget_holds_back(plane, http):
    add_node(plane, "one")
    add_pod(plane, "precious", "one", metadata={"labels": {"app": "precious"}})
    add_pod(plane, "plain", "one")
    spec = {"minAvailable": 1, "selector": {"matchLabels": {"app": "precious"}}}
    budget = {"metadata": {"name": "one"}, "spec": spec, "status": {"observedGeneration": 1}}
    plane.create("/apis/policy/v1/namespaces/default/poddisruptionbudgets", budget)

    answer = http.post("/nodes/one/drain")
    assert answer.status_code == 409
    assert "default/precious: Kubernetes says: Cannot evict pod" in answer.text
    assert leaving(plane) == {"plain"}


def test_what_is_guarded_stays_as_it_is(plane, http):
    add_node(plane, "master", is_master=True)
    add_node(plane, "brain")
    control = {"labels": {"node-role.kubernetes.io/control-plane": ""}}
    plane.patch("/api/v1/nodes/brain", {"metadata": control})
    add_pod(plane, "postgresql", "master", "pai")
    uid = add_pod(plane, "etcd", "brain", "kube-system", owner="Node")["metadata"]["uid"]

    for path in ("master/cordon", "master/drain", "brain/drain"):
        answer = http.post(f"/nodes/{path}")
        assert answer.status_code == 409
        assert "holds the platform" in answer.text
    assert "from a file" in http.post("/pods/kube-system/etcd/delete", data={"uid": uid}).text
    assert "a newer pod" in http.post("/pods/pai/postgresql/delete", data={"uid": "earlier"}).text
    for path in ("/nodes/absent/drain", "/pods/pai/absent/delete", "/pods/%2E%2E/nodes/delete"):
        assert http.post(path).status_code == 404
    assert not is_cordoned(plane, "master")
    assert not is_cordoned(plane, "brain")
    assert not leaving(plane)


def test_changes_made_in_an_outage_reach_the_audit_log_after_it(plane, values, http):
    add_node(plane, "one")
    add_node(plane, "master", is_master=True)
    uid = add_pod(plane, "stray", "one")["metadata"]["uid"]
    from_afar = {"X-Forwarded-For": "198.51.100.4"}
    assert http.post("/pods/default/stray/delete", data={"uid": uid}, headers=from_afar).is_redirect
    assert leaving(plane) == {"stray"}
    http.post("/nodes/master/drain")

    with serving(values) as api:
        admin = api.as_user("admin")
        http.cookies.clear()
        http.cookies["pai-pai-session"] = admin.headers["Authorization"].split()[1]
        assert http.post("/nodes/one/cordon").is_redirect

        def entries():
            return admin.get("/api/v2/audit").json()["data"][::-1]

        wait_until(lambda: len(entries()) >= 4)
        fields = ("username", "action", "target", "outcome", "address")
        assert [tuple(entry[field] for field in fields) for entry in entries()] == [
            ("(cluster token)", "log_in", "k8s-dashboard", "done", "127.0.0.1"),
            ("(cluster token)", "delete_pod", "default/stray", "done", "198.51.100.4"),
            ("(cluster token)", "drain_node", "master", "refused", "127.0.0.1"),
            ("admin", "cordon_node", "one", "done", "127.0.0.1"),
        ]
