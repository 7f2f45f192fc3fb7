"""A job's life, with the faults that its pods and machines can have."""

from base64 import b64decode
from datetime import timedelta

import psycopg
import pytest
from sqlalchemy import exc, select, text

from pai_platform import jobs
from pai_platform.errors import UnauthorizedUserError
from pai_platform.jobs import Outcome, State
from pai_platform.jobs.controller.leader import leadership
from pai_platform.jobs.rows import CHANNEL
from pai_platform.kube.api import KubernetesError
from pai_platform.settings import Settings
from pai_platform.store.job_tables import JobFileRow
from tests.support.job_texts import PYTHON, role

WHOLE_CLUSTER = role(instances=2, gpus=4)


def token_of(platform):
    (secret,) = platform.kubernetes.secrets.values()
    environment = b64decode(secret["data"]["environment.sh"]).decode()
    return environment.partition("PAI_TASK_TOKEN=")[2].strip()


def asks(platform, token):
    return jobs.authenticate_task(platform.database, platform.settings, token)


def test_queued_starting_and_running_are_told_apart(platform):
    first = platform.submit(WHOLE_CLUSTER, name="first")
    second = platform.submit(role(gpus=1), name="second")
    assert first.summary.state == State.STARTING
    assert "is preparing its container" in first.summary.reason

    first.starts()
    assert (first.summary.state, first.summary.reason) == (State.RUNNING, "")
    assert (second.summary.state, second.summary.queue_place) == (State.QUEUED, 1)
    assert "GPU" in second.summary.reason
    assert not second.pods

    first.exits()
    assert (first.summary.state, first.summary.exit_code) == (State.SUCCEEDED, 0)
    assert (second.summary.state, second.summary.queue_place) == (State.STARTING, None)


def test_the_barrier_holds_until_the_slowest_task_is_there(platform):
    job = platform.submit(role(instances=3))
    slowest, *others = job.pods
    for pod in others:
        pod.runs()
    platform.settle(after=30)
    assert not any(pod.files for pod in job.pods)
    assert job.summary.state == State.STARTING
    assert job.summary.reason.startswith("Task worker-0:")

    job.starts()
    for rank, pod in enumerate(job.pods):
        script = pod.files["peers.sh"].decode()
        assert f"export MASTER_ADDR={slowest.address}\n" in script
        assert f"export RANK={rank}\n" in script


@pytest.mark.parametrize("reason", ["ImagePullBackOff", "CreateContainerError"])
def test_a_task_that_cannot_start_frees_the_whole_gang(platform, reason):
    job = platform.submit(WHOLE_CLUSTER, jobRetryCount=5)
    good, bad = job.pods
    good.runs()
    bad.waits(reason, "what the runtime said")
    platform.settle()
    assert job.summary.state == State.STARTING
    assert "what the runtime said" in job.summary.reason

    platform.settle(after=31)
    assert good.is_told_to_end
    assert not good.files
    job.exits(143)
    assert (job.summary.outcome, job.summary.started_at) == (Outcome.CANNOT_START, None)
    assert "what the runtime said" in job.summary.reason
    assert platform.submit(WHOLE_CLUSTER, name="next").pods


def test_a_warning_that_cannot_be_stored_stops_no_pass(platform):
    platform.kubernetes.last_warning = lambda pod: "the registry said \0no"
    job = platform.submit()
    platform.settle(after=16)
    assert job.summary.reason.endswith("the registry said no")


def test_a_refusal_by_kubernetes_shows_on_the_job(platform):
    platform.kubernetes.refusal = KubernetesError("the pod is invalid", 422)
    job = platform.submit()
    assert job.summary.state == State.FAILED
    assert "the pod is invalid" in job.summary.reason


def test_a_job_waits_while_kubernetes_is_away(platform):
    platform.kubernetes.refusal = KubernetesError("Kubernetes does not answer")
    job = platform.submit()
    platform.settle(after=600)
    assert "does not answer" in job.summary.reason
    platform.kubernetes.refusal = None
    platform.settle(after=2)
    assert job.starts().detail.attempt.number == 0
    assert job.summary.state == State.RUNNING


def test_failures_use_up_the_retries_and_each_keeps_its_log(platform):
    job = platform.submit(jobRetryCount=2)
    for attempt in range(3):
        platform.settle(after=2)
        job.pods[0].output = f"attempt {attempt}\n".encode()
        job.starts().exits(7)
    assert (job.summary.state, job.summary.exit_code) == (State.FAILED, 7)
    assert [job.log(attempt=n).content for n in range(3)] == [b"attempt %d\n" % n for n in range(3)]
    assert not platform.kubernetes.pods


def test_one_failed_task_ends_its_peers(platform):
    job = platform.submit(role(instances=2)).starts()
    failing, peer = job.pods
    failing.exits(137, "OOMKilled")
    platform.settle()
    assert peer.is_told_to_end
    job.exits(143)
    assert [task.state for task in job.detail.tasks] == [State.FAILED, State.STOPPED]
    assert "Task worker-0: It needed more than its 128 MB" in job.summary.reason


def test_tasks_that_are_no_gang_start_and_retry_one_by_one(platform):
    job = platform.submit(role(instances=3, gpus=4, taskRetryCount=1), gang=False).starts()
    assert [task.state for task in job.detail.tasks] == ["running", "running", "queued"]
    job.pods[0].exits(1)
    job.pods[1].exits(0)
    platform.settle()
    job.starts().exits(0)
    assert (job.summary.state, job.detail.attempt.number) == (State.SUCCEEDED, 0)
    assert [len(task.runs) for task in job.detail.tasks] == [2, 1, 1]


def test_a_job_says_why_it_waits_between_the_retries_of_a_task(platform):
    job = platform.submit(role(taskRetryCount=5), gang=False)
    for _ in range(4):
        platform.settle(after=10)
        job.starts().exits(3)
    assert job.summary.state == State.QUEUED
    assert job.summary.reason.startswith("Task worker-0: The command exited with code 3.")


def test_a_place_in_the_queue_counts_jobs_and_not_their_tasks(platform):
    platform.submit(WHOLE_CLUSTER, name="running")
    many = platform.submit(role(instances=50, gpus=1), name="many", gang=False)
    last = platform.submit(role(gpus=1), name="last")
    assert (many.summary.queue_place, last.summary.queue_place) == (1, 2)


def test_a_task_that_is_preempted_alone_runs_again_alone(platform):
    job = platform.submit(role(instances=2, gpus=4), gang=False).starts()
    late = platform.submit(role(gpus=4), user="bo")
    platform.settle(after=61)
    (victim,) = (pod for pod in job.pods if pod.is_told_to_end)
    victim.exits(143)
    platform.settle()
    late.starts().exits()
    assert job.starts().exits().summary.state == State.SUCCEEDED
    assert sorted(len(task.runs) for task in job.detail.tasks) == [1, 2]


def test_a_machine_with_a_dead_gpu_is_left_alone_at_no_cost_to_the_job(platform):
    job = platform.submit(role(gpus=1))
    (pod,) = job.pods
    pod.is_rejected()
    platform.settle()
    assert (pod.node, [other.node for other in job.pods]) == ("node-1", ["node-2"])
    assert "GPU is lost" in job.events["MachineFault"]
    assert "quarantine" in jobs.node_usage(platform.database)[0].unavailable
    assert job.starts().exits().summary.state == State.SUCCEEDED

    platform.settle(after=61)
    assert not jobs.node_usage(platform.database)[0].unavailable


def test_machines_that_keep_failing_get_few_pods(platform):
    job = platform.submit(role(gpus=1))
    for _ in range(60):
        for pod in job.pods:
            pod.is_rejected()
        platform.settle(after=60)
    assert 4 <= len(platform.kubernetes.made) <= 14
    assert job.summary.state in (State.QUEUED, State.STARTING)


def test_a_place_is_reused_only_once_its_pod_has_ended(platform):
    first = platform.submit(WHOLE_CLUSTER, name="first").starts()
    second = platform.submit(WHOLE_CLUSTER, name="second")
    first.stop()
    platform.settle(after=20)
    assert (first.summary.state, second.pods) == (State.STOPPING, [])
    first.exits(143)
    assert (first.summary.state, len(second.pods)) == (State.STOPPED, 2)


def test_a_result_never_changes(platform):
    job = platform.submit(role(instances=2)).starts()
    done, other = job.pods
    done.exits(0)
    platform.one_pass()
    done.is_rejected()
    platform.settle()
    other.exits(0)
    platform.settle()
    assert (job.summary.state, job.detail.attempt.number) == (State.SUCCEEDED, 0)


def test_a_queued_job_stops_at_once(platform):
    platform.submit(WHOLE_CLUSTER, name="first")
    job = platform.submit(WHOLE_CLUSTER)
    job.stop()
    assert job.summary.state == State.STOPPED
    assert len(platform.kubernetes.made) == 2


def test_a_pod_that_is_deleted_from_outside_runs_again_for_free(platform):
    job = platform.submit().starts()
    platform.kubernetes.pods.clear()
    platform.settle()
    while job.detail.attempt.number == 0:  # Until the log's thread finds the pod gone.
        platform.settle()
    assert "deleted from outside" in job.events["Retrying"]
    assert job.starts().exits().summary.state == State.SUCCEEDED


@pytest.mark.parametrize(("own", "admins"), [("90m", None), (None, 5400), ("90m", 7200)])
def test_a_time_limit_counts_from_the_start(platform_with, own, admins):
    platform = platform_with(time_limit_seconds=admins)
    job = platform.submit(paictl={"timeLimit": own} if own else {}, jobRetryCount=1)
    platform.settle(after=1000)
    job.starts()
    platform.settle(after=5300)
    assert not job.pods[0].is_told_to_end
    platform.settle(after=101)
    assert job.pods[0].is_told_to_end
    assert job.exits(0).summary.outcome == Outcome.TIMED_OUT


def test_preemption_warns_and_a_clean_exit_then_means_requeue(platform):
    early = [platform.submit(role(gpus=4), name=name).starts() for name in ("a", "b")]
    late = platform.submit(role(gpus=4), user="bo")
    (victim,) = (job for job in early if "Preempted" in job.events)
    (pod,) = victim.pods
    assert "preempted" in pod.files
    platform.settle(after=50)
    assert not pod.is_told_to_end
    platform.settle(after=11)
    assert pod.is_told_to_end

    victim.exits(0)
    assert (victim.summary.state, late.summary.state) == (State.QUEUED, State.STARTING)
    late.starts().exits()
    assert victim.starts().exits().summary.state == State.SUCCEEDED


def test_a_token_lasts_exactly_as_long_as_its_attempt(platform):
    job = platform.submit().starts()
    token = token_of(platform)
    platform.settle(after=timedelta(days=30).total_seconds())
    assert asks(platform, token).job_name == "train"
    for wrong in ("", token[:-1], token.replace(".0.", ".1."), token[:-64] + "0" * 64):
        with pytest.raises(UnauthorizedUserError, match="not a task's token"):
            asks(platform, wrong)
    job.exits()
    with pytest.raises(UnauthorizedUserError, match="has ended"):
        asks(platform, token)


def test_an_attempt_on_a_lost_machine_is_replaced_and_fenced(platform):
    job = platform.submit(role(gpus=4)).starts()
    (old,), token = job.pods, token_of(platform)
    platform.kubernetes.ready[old.node] = False
    platform.settle()
    platform.settle(after=119)
    assert job.pods == [old]
    platform.settle(after=2)
    assert old.is_told_to_end
    with pytest.raises(UnauthorizedUserError):
        asks(platform, token)
    assert asks(platform, token_of(platform)).number == 1

    platform.kubernetes.ready[old.node] = True
    waiting = platform.submit(role(gpus=4), name="waiting")
    assert not waiting.pods
    old.output = b"too late\n"
    old.exits(0)
    job.pods[1].runs()
    platform.one_pass()
    platform.settle()
    assert (job.summary.state, job.log(attempt=0).content) == (State.RUNNING, b"")
    assert [pod.node for pod in waiting.pods] == [old.node]


def test_a_crash_that_a_lost_peer_explains_costs_no_retry(platform):
    job = platform.submit(WHOLE_CLUSTER).starts()
    survivor, lost = job.pods
    platform.kubernetes.ready[lost.node] = False
    survivor.exits(1)
    platform.settle()
    platform.settle(after=121)
    assert job.summary.state == State.QUEUED
    assert "uses none of its retries" in job.events["Retrying"]


@pytest.mark.parametrize("passes", range(8))
def test_a_controller_that_is_killed_after_any_pass_starts_nothing_twice(platform, passes):
    job = platform.submit(role(instances=2), settle=False)
    for _ in range(passes):
        platform.one_pass()
        for pod in job.pods:
            pod.output = b"once\n"
            if pod.files:
                pod.exits(0)
            else:
                pod.runs()
    platform.kill_controller()
    platform.start_controller()
    if job.summary.state != State.SUCCEEDED:
        for pod in job.pods:
            pod.output = b"once\n"
            if not pod.files:
                pod.runs()
        platform.settle()
        job.exits()
    platform.settle(after=601)
    platform.settle()
    assert (job.summary.state, len(platform.kubernetes.made)) == (State.SUCCEEDED, 2)
    assert job.log().content == b"once\n"
    assert not platform.kubernetes.pods | platform.kubernetes.secrets


def test_jobs_outlive_their_team_and_their_pool(platform_with):
    platform = platform_with(
        pools={"own": {"machines": ["node-1"]}},
        virtual_clusters={"default": {"capacity": 1}, "team": {"capacity": 1, "pool": "own"}},
    )
    of_team = {"roles": role(gpus=4), "defaults": {"virtualCluster": "team"}}
    running, queued = (platform.submit(name=name, **of_team).starts() for name in ("a", "b"))
    platform.kill_controller()
    platform.settings = Settings(token_secret="of the tests")
    platform.start_controller()

    others = [platform.submit(role(gpus=4), name=name) for name in ("c", "d")]
    assert [[pod.node for pod in job.pods] for job in others] == [["node-2"], []]
    assert running.exits().summary.state == State.SUCCEEDED
    assert queued.summary.state == State.QUEUED
    assert "own" in queued.summary.reason or "team" in queued.summary.reason


def test_a_leader_that_has_lost_its_lock_cannot_write(platform):
    with platform.database.transaction() as session:
        holder = "FROM pg_locks JOIN pg_database ON oid = database WHERE locktype = 'advisory'"
        mine = "datname = current_database()"
        session.execute(text(f"SELECT pg_terminate_backend(pid, 10000) {holder} AND {mine}"))
    with leadership(platform.database):
        job = platform.submit(settle=False)
        with pytest.raises(exc.OperationalError):
            platform.one_pass()
    assert (job.summary.state, job.pods) == (State.QUEUED, [])


def test_a_notice_names_its_job_and_a_sweep_makes_up_for_one_that_is_lost(platform, database_url):
    with psycopg.connect(database_url, autocommit=True) as listener:
        listener.execute(f"LISTEN {CHANNEL}")
        heard, unheard = (platform.submit(name=name, settle=False) for name in "ab")
        first, second = (notice.payload for notice in listener.notifies(timeout=60, stop_after=2))
        assert (first, second) == (heard.summary.key, unheard.summary.key)
        platform.one_pass(told_of={first})
        assert (len(heard.pods), len(unheard.pods)) == (1, 0)
        platform.one_pass()
        assert len(unheard.pods) == 1

        heard.starts()
        jobs.stop_job(*heard.id, by="ada")
        platform.one_pass(told_of={n.payload for n in listener.notifies(timeout=60, stop_after=1)})
        assert heard.pods[0].is_told_to_end


def test_a_connection_that_died_in_the_pool_is_replaced_unnoticed(database, database_url):
    with database.transaction() as session:
        pid = session.scalar(text("SELECT pg_backend_pid()"))
    with database.transaction() as session:
        assert session.scalar(text("SELECT pg_backend_pid()")) == pid
    with psycopg.connect(database_url) as other:
        other.execute("SELECT pg_terminate_backend(%s, 10000)", [pid])
    with database.transaction() as session:
        assert session.scalar(text("SELECT pg_backend_pid()")) != pid


def test_secrets_are_erased_when_the_job_ends(platform):
    job = platform.submit(role("echo <% $secrets.key %>"), secrets={"key": "s3cret"}).starts()
    (secret,) = platform.kubernetes.secrets.values()
    assert b"echo s3cret" in b64decode(secret["data"]["command-0"])
    assert "s3cret" not in str(job.pods[0].manifest)
    job.exits()
    assert not platform.kubernetes.secrets
    with platform.database.transaction() as session:
        assert "s3cret" not in str(session.execute(select(JobFileRow.__table__)).all())


@pytest.mark.parametrize(
    ("private", "other"), [("registry.test/own", "imported:1"), ("ada/own", PYTHON)]
)
def test_one_roles_login_forces_no_pull_of_anothers_image(platform, private, other):
    login = {"username": "ada", "password": "s3cret"}
    images = [
        {"name": "private", "type": "dockerimage", "uri": private, "auth": login},
        {"name": "image", "type": "dockerimage", "uri": other},
    ]
    job = platform.submit({"a": role(dockerImage="private"), "b": role()}, prerequisites=images)
    containers = [pod.manifest["spec"]["containers"][0] for pod in job.pods]
    policies = {container["image"]: container["imagePullPolicy"] for container in containers}
    assert policies == {private: "Always", other: "IfNotPresent"}


def test_tasks_on_a_machines_own_network_get_ports_of_their_own(platform_with):
    platform = platform_with(pools={"default": {"allow_host_network": True}})
    options = {"roles": role(instances=2), "paictl": {"hostNetwork": True}}
    both = [platform.submit(name=name, **options) for name in ("a", "b")]
    runs = [task.runs[0] for job in both for task in job.detail.tasks]
    ports = [port for run in runs for numbers in run.ports.values() for port in numbers]
    assert {run.node for run in runs} == {"node-1"}
    assert len(set(ports)) == len(ports) == 8


def test_300_tiny_jobs_drain(platform):
    for number in range(300):
        platform.submit(role(cpus=2), name=f"tiny-{number}", settle=False)
    platform.settle()
    while pods := list(platform.kubernetes.pods.values()):
        assert len(pods) <= 64
        for pod in pods:
            pod.exits(0)
        platform.settle()
    assert jobs.count_jobs(platform.database, jobs.JobQuery(states=[State.SUCCEEDED])) == 300
