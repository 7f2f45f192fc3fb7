"""Every route, called by every kind of caller. A route that has no rule here fails the test."""

import hashlib
import io
import tarfile
from dataclasses import dataclass

import pytest
from fastapi.routing import APIRoute, iter_route_contexts
from sqlalchemy import select

from pai_platform.api.app import create_app
from pai_platform.store import Base
from tests.support.api_server import PASSWORD
from tests.support.det import digest_of
from tests.support.stored_jobs import StoredJob, v2_job
from tests.support.stored_trials import StoredExperiment

# What is read or changed always belongs to `owner`. A script holds an application token.
ADMIN = {"admin"}
ADMIN_OR_SCRIPT = {"admin", "admin's script"}
OWNER_IN_PERSON = {"owner", "admin"}
OWNER = {"owner", "owner's script", "admin", "admin's script"}
PEOPLE = {"stranger", "owner", "admin"}
LOGGED_IN = OWNER | {"stranger", "stranger's script"}
TASK = {"owner's task"}
EVERYONE = LOGGED_IN | TASK | {"anonymous"}
NOBODY = set()


@dataclass
class Rule:
    allowed: set
    body: object = None
    is_read: bool = False
    """Whether anonymous reads open it to everyone."""
    answer: str = ""
    """The error code, if even those who are allowed get one."""


def read(allowed, answer=""):
    return Rule(allowed, is_read=True, answer=answer)


def empty_archive():
    packed = io.BytesIO()
    tarfile.open(fileobj=packed, mode="w:gz").close()
    return packed.getvalue()


ARCHIVE = empty_archive()
SUBMIT = Rule(LOGGED_IN, v2_job("new"))
EXPERIMENT = "{entrypoint: train, searcher: {name: single, metric: loss}}"
STOP = Rule(OWNER, {"value": "STOP"})
NEEDS_A_PATH = Rule(LOGGED_IN, answer="InvalidParametersError")
OWN_ACCOUNT = {"username": "owner", "password": "another one"}

RULES = {
    "about.health": Rule(EVERYONE),
    "about.greeting": Rule(EVERYONE),
    "about.info": Rule(EVERYONE),
    "core.custom_swagger_ui_html": Rule(EVERYONE),
    "core.swagger_ui_redirect": Rule(EVERYONE),
    "logins.log_in": Rule(EVERYONE, {"username": "owner", "password": PASSWORD}),
    "logins.log_out": Rule(LOGGED_IN),
    "logins.list_tokens": Rule(PEOPLE),
    "logins.create_application_token": Rule(PEOPLE),
    "logins.revoke_token": Rule(OWNER_IN_PERSON),
    "users.list_users": Rule(LOGGED_IN),
    "users.create_user": Rule(ADMIN, {"username": "new", "password": PASSWORD}),
    "users.update_user": Rule(ADMIN, {"data": OWN_ACCOUNT}),
    "users.read_own_account": Rule(LOGGED_IN),
    "users.update_own_account": Rule({"owner"}, {"data": {"username": "owner", "email": "x"}}),
    "users.read_user": Rule(OWNER),
    "users.remove_user": Rule(ADMIN, answer="ConflictJobError"),
    "users.join_group": Rule(ADMIN, {"groupname": "admingroup"}),
    "users.leave_group": Rule(ADMIN, {"groupname": "lab"}),
    "users.set_groups": Rule(ADMIN, {"grouplist": ["admingroup"]}),
    "enrolment.import_users": Rule(ADMIN, {"users": [{"username": "new", "password": PASSWORD}]}),
    "enrolment.set_status": Rule(ADMIN, {"disabled": True}),
    "enrolment.foresee_removal": Rule(ADMIN),
    "users_v1.list_users": Rule(ADMIN),
    "users_v1.put_user": Rule(OWNER_IN_PERSON, {**OWN_ACCOUNT, "modify": True}),
    "users_v1.remove_user": Rule(ADMIN, {"username": "owner"}, answer="ConflictJobError"),
    "users_v1.set_virtual_clusters": Rule(ADMIN, {"virtualClusters": "vision"}),
    "groups.list_groups": Rule(LOGGED_IN),
    "groups.read_group": Rule(LOGGED_IN),
    "groups.create_group": Rule(ADMIN, {"groupname": "new"}),
    "groups.update_group": Rule(ADMIN, {"data": {"groupname": "lab", "description": "x"}}),
    "groups.remove_group": Rule(ADMIN),
    "groups.list_members": Rule(ADMIN),
    "cluster.list_virtual_clusters": read(LOGGED_IN),
    "cluster.read_virtual_cluster": read(LOGGED_IN),
    "added_clusters.put_virtual_cluster": Rule(ADMIN, {"vcCapacity": 10}),
    "added_clusters.set_status": Rule(ADMIN, {"vcStatus": "stopped"}),
    "added_clusters.remove_virtual_cluster": Rule(ADMIN),
    "agents.list_agents": read(LOGGED_IN),
    "agents.list_pools": read(LOGGED_IN),
    "det.describe_master": Rule(EVERYONE),
    "det.log_in": Rule(EVERYONE, {"username": "owner", "password": digest_of(PASSWORD)}),
    "det.log_out": Rule(LOGGED_IN),
    "det.describe_caller": Rule(LOGGED_IN),
    "det.create_experiment": Rule(LOGGED_IN, {}, answer="InvalidParametersError"),
    "det.list_experiments": read(LOGGED_IN),
    "det.list_agents": read(LOGGED_IN),
    "det.list_tasks": read(LOGGED_IN),
    "det.refuse_the_rest": Rule(EVERYONE, answer="NotSupportedError"),
    "cluster.list_sku_types": Rule(LOGGED_IN),
    "cluster.list_sku_types_of_virtual_cluster": Rule(LOGGED_IN),
    "spark.spark_status": Rule(LOGGED_IN, answer="NoServiceError"),
    "monitoring.read_job_metrics": read(OWNER, "MonitoringOffError"),
    "scraping.read_metrics": Rule(ADMIN_OR_SCRIPT),
    "gateway.check_admin": Rule(ADMIN_OR_SCRIPT),
    "monitoring.list_loads": Rule(LOGGED_IN, answer="MonitoringOffError"),
    "monitoring.list_alerts": Rule(ADMIN_OR_SCRIPT, answer="MonitoringOffError"),
    "gateway.check_login": Rule(LOGGED_IN),
    "gateway.relay_webhdfs": Rule(LOGGED_IN, answer="InvalidParametersError"),
    "storages.list_storages": Rule(LOGGED_IN),
    "storages.read_storage": Rule(LOGGED_IN, answer="NoStorageError"),
    "storages.read_quota": Rule(OWNER),
    "storages.set_quota": Rule(ADMIN, {"quotaBytes": 1000}),
    "files.list_files": Rule(LOGGED_IN),
    "files.drop_uploads": Rule(LOGGED_IN),
    "files.read_status": Rule(LOGGED_IN),
    "files.read_digest": NEEDS_A_PATH,
    "files.read_content": NEEDS_A_PATH,
    "files.write_content": NEEDS_A_PATH,
    "files.make_folder": NEEDS_A_PATH,
    "files.move_file": NEEDS_A_PATH,
    "files.remove_file": NEEDS_A_PATH,
    "files.read_upload": NEEDS_A_PATH,
    "files.extend_upload": NEEDS_A_PATH,
    "files.extend_upload_by_stream": NEEDS_A_PATH,
    "files.finish_upload": NEEDS_A_PATH,
    "code.has_code": Rule(LOGGED_IN),
    "code.upload_code": Rule(LOGGED_IN, ARCHIVE),
    "code.add_code": Rule(LOGGED_IN, ARCHIVE),
    "registry.read_account": Rule(LOGGED_IN),
    "registry.issue_token": Rule(LOGGED_IN),
    "audit_log.list_entries": Rule({"admin", "admin's script"}),
    "audit_log.list_actions": Rule({"admin", "admin's script"}),
    "overview.read_overview": read(LOGGED_IN),
    "overview.read_queue": read(LOGGED_IN),
    "usage.report_daily_usage": Rule(LOGGED_IN),
    "usage.report_usage": Rule(LOGGED_IN),
    "jobs_v1.submit_job": SUBMIT,
    "jobs_v1.submit_named_job": SUBMIT,
    "jobs_v1.list_jobs": read(LOGGED_IN),
    "jobs_v1.read_job": read(OWNER),
    "jobs_v1.read_config": read(OWNER),
    "jobs_v1.read_ssh_info": read(OWNER, "NoJobSshInfoError"),
    "jobs_v1.delete_job": Rule(OWNER),
    "jobs_v1.set_execution_type": STOP,
    "jobs_v2.submit_job": SUBMIT,
    "jobs_v2.list_jobs": read(LOGGED_IN),
    "jobs_v2.read_job": read(OWNER),
    "jobs_v2.read_config": read(OWNER),
    "jobs_v2.read_ssh_info": read(OWNER, "NoJobSshInfoError"),
    "jobs_v2.delete_job": Rule(OWNER),
    "jobs_v2.set_execution_type": STOP,
    "jobs_v2.add_tag": Rule(OWNER, {"value": "new"}),
    "jobs_v2.remove_tag": Rule(OWNER, {"value": "old"}),
    "job_history.list_events": read(OWNER),
    "job_history.read_job_at_attempt": read(OWNER),
    "job_history.list_attempts": read(OWNER),
    "job_history.history_is_kept": read(OWNER),
    "job_history.read_attempt": read(OWNER),
    "job_history.read_task": read(OWNER),
    "logs.read_log": read(OWNER),
    "logs.search_log": read(OWNER, "InvalidParametersError"),
    "notebooks.list_notebooks": Rule(LOGGED_IN),
    "notebooks.read_notebook": Rule(LOGGED_IN, answer="NoJobError"),
    "notebook_pages.relay_request": Rule(LOGGED_IN, answer="NoJobError"),
    "logs.locate_log": read(OWNER),
    "dashboard.report_deed": Rule(NOBODY),
    "logs.open_link": Rule(NOBODY),
    "experiments.create_experiment": Rule(LOGGED_IN, {"config": EXPERIMENT}),
    "experiments.list_experiments": read(LOGGED_IN),
    "experiments.read_experiment": read(OWNER),
    "experiments.read_experiment_config": read(OWNER),
    "experiments.read_experiment_code": Rule(OWNER, answer="NoCodeError"),
    "experiments.set_state": Rule(OWNER, {"value": "paused"}),
    "experiments.delete_experiment": Rule(OWNER, answer="ConflictExperimentError"),
    "experiments.list_trials": read(OWNER),
    "experiments.read_trial": read(OWNER),
    "task_routes.get_task": Rule(TASK),
    "reporting.start_trial": Rule(TASK),
    "reporting.take_reports": Rule(TASK, {"reports": [["validation", 2, {"loss": 1}]]}),
    "reporting.reject_hyperparameters": Rule(TASK),
    "reporting.store_part": Rule(TASK, ARCHIVE),
    "reporting.commit_checkpoint": Rule(TASK, {"step": 1, "files": [["empty", 0, []]]}),
    "reporting.restore_part": Rule(TASK),
    "results.read_metrics": read(OWNER),
    "results.list_checkpoints": read(OWNER),
    "results.list_checkpoints_of_trial": read(OWNER),
    "results.read_checkpoint": Rule(OWNER),
    "results.read_part": Rule(OWNER),
    "models.read_best": read(OWNER),
    "models.read_archive": Rule(OWNER),
    "curves.list_metrics": read(OWNER),
    "curves.read_curves": read(OWNER),
    "curves.list_axes": read(OWNER),
    "curves.sample_points": read(OWNER),
}


class World:
    """A job of `owner`'s and a client for each role, put back as they were after each change."""

    def __init__(self, api):
        self.api = api
        self.clients = {"anonymous": api.anonymous}
        sha256 = hashlib.sha256(ARCHIVE).hexdigest()
        for name in ("stranger", "admin", "owner"):
            person = self.clients[name] = api.as_user(name)
            token = person.post("/api/v2/tokens/application").json()["token"]
            self.clients[f"{name}'s script"] = api.with_token(token)
            person.put(f"/api/v2/code/{sha256}", content=ARCHIVE).raise_for_status()
        self.clients["admin"].post("/api/v2/groups", json={"groupname": "lab"})
        self.clients["admin"].put("/api/v2/virtual-clusters/course", json={})
        self.clients["owner"].post("/api/v2/jobs", json=v2_job("private-work"))
        self.clients["owner"].put("/api/v2/jobs/private-work/tag", json={"value": "old"})
        StoredJob(api, "owner", "private-work").start().end()
        experiment = StoredExperiment(api, "owner", name="private-work")
        [trial] = experiment.trials
        self.clients["owner's task"] = trial.http
        self.names = {"user": "owner", "username": "owner", "group": "lab", "vc": "course"}
        self.names |= {"token": token, "sha256": sha256, "storage": "none", "role": "worker"}
        self.names |= {"attempt": 0, "index": 0, "retry": 0, "name": "none"}
        self.names |= {"experiment_id": experiment.id, "trial_id": trial.id}
        self.names |= {"uuid": trial.save(1, ARCHIVE)}
        self.rows = self.dump()

    def call(self, role, method, route, rule):
        job = "private-work" if "{username}" in route else "owner~private-work"
        route = route.replace("{rest:path}", "anything")
        path = route.format(**self.names, job="new" if rule is SUBMIT else job)
        body = {"content" if isinstance(rule.body, bytes) else "json": rule.body}
        return self.clients[role].request(method, path, **body)

    def dump(self):
        with self.api.database.transaction() as session:
            return {
                table: [
                    dict(row)
                    for row in session.execute(
                        select(table).order_by(*table.primary_key)
                    ).mappings()
                ]
                for table in Base.metadata.sorted_tables
                if table.name != "audit_entries"
            }

    def restore(self):
        with self.api.database.transaction() as session:
            for table in reversed(self.rows):
                session.execute(table.delete())
            for table, rows in self.rows.items():
                if rows:
                    session.execute(table.insert(), rows)


def routes_of(api):
    for context in iter_route_contexts(create_app(api.settings, api.database).routes):
        if isinstance(context.original_route, APIRoute):
            module = context.endpoint.__module__.rpartition(".")[2]
            for method in sorted(context.methods):
                yield f"{module}.{context.endpoint.__name__}", method, context.path


def allowed_by(rule, route, anonymous_reads):
    if rule is SUBMIT and "{username}" in route:
        return {"owner", "owner's script"}
    return LOGGED_IN | {"anonymous"} if anonymous_reads and rule.is_read else rule.allowed


@pytest.mark.parametrize("anonymous_reads", [False, True])
def test_every_route_against_every_role(start_api, anonymous_reads):
    api = start_api(anonymous_reads=anonymous_reads, rate_limits={"requests_per_minute": 0})
    world, routes = World(api), list(routes_of(api))
    assert {name for name, _, _ in routes} == set(RULES)

    for name, method, route in routes:
        rule = RULES[name]
        allowed = allowed_by(rule, route, anonymous_reads)
        for role in sorted(EVERYONE - allowed):
            refusal = world.call(role, method, route, rule)
            expected = 403 if role in LOGGED_IN and allowed & LOGGED_IN else 401
            assert refusal.status_code == expected, f"{role}: {method} {route}: {refusal.text}"
        if method != "GET":
            assert world.dump() == world.rows, f"a refused {method} {route} changed something"

        # The setting can only widen access, so who is let in either way is tried once.
        for role in sorted(allowed - rule.allowed if anonymous_reads else allowed):
            response = world.call(role, method, route, rule)
            code = "" if response.is_success else response.json()["code"]
            assert code == rule.answer, f"{role}: {method} {route}: {response.text}"
            if "stranger" in role and not anonymous_reads:
                assert "private-work" not in response.text
            if method != "GET":
                world.restore()


def test_a_refusal_does_not_tell_whether_anothers_job_exists(api, owner):
    stranger = api.as_user("stranger")
    paths = [
        "v2/jobs/owner~train",
        "v1/jobs/owner~train",
        "v1/user/owner/jobs/train",
        "v1/jobs/train",
    ]

    def answers():
        return [stranger.request(m, f"/api/{p}").json() for p in paths for m in ("GET", "DELETE")]

    before = answers()
    owner.post("/api/v2/jobs", json=v2_job()).raise_for_status()
    assert answers() == before
