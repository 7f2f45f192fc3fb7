import pytest

from pai_platform.settings import Settings
from tests.support.config_files import described, load, refusals

# These follow from the machines, and so have no default.
HDFS = {"uri": "hdfs://192.0.2.1:9000", "webhdfs_url": "http://192.0.2.1:9870", "replication": 2}
OTHER_PORTS = {"det-port": 8080, "pages-port": 9287, "notebook-port": 9288}


def settings_of(config):
    values = dict(config.services.platform)
    if values["oidc"]:
        secret = config.services.typed_secrets.oidc_client_secret
        values["oidc"] = values["oidc"] | {"client_secret": secret}
    return Settings.model_validate(values)


def capacities(config):
    return {name: each.capacity for name, each in settings_of(config).virtual_clusters.items()}


def test_the_defaults_are_the_platforms_own(tmp_path):
    config = load(tmp_path)
    assert settings_of(config) == Settings(hdfs=HDFS)
    assert config.services.sections["pylon"] == {"port": 80} | OTHER_PORTS


def test_every_key_reaches_the_platform(tmp_path):
    config = load(
        tmp_path,
        services="""\
        cluster: {cluster-id: north}
        rest-server:
          server-port: 8001
          default-pai-admin-username: root
          default-pai-admin-password: hunter2
          jwt-secret: hunter2
          jwt-expire-time: 12h
          anonymous-reads: "true"
          rate-limit-api-per-min: 1
          rate-limit-list-job-per-min: 2
          rate-limit-submit-job-per-hour: 3
          rate-limit-failed-login-per-min: 0
          default-job-image: example.com/base:1
          job-log-limit: 1Gi
          job-time-limit: 2 days
        webportal: {server-port: 8002}
        end-to-end-test: {interval-minutes: 5}
        virtual-clusters:
          default: {capacity: 1}
          Vision: {capacity: 3, max-capacity: 80, pool: fast, description: 2026}
        pools:
          fast:
            machines: [large]
            scheduler: priority
            fit: worst
            max-gpus-per-user: 2
            preemption: false
            preemption-warning: 5m
            minimum-run-time: 10m
            allow-host-network: true
            rdma-resource: rdma/hca
            idle-gpus: {warn-after: 1h, stop-after: 90m, max-percent: 5}
            task-disk-limit: 2Gi
        oidc: {issuer: "https://id.example.com", client-id: 0123, client-secret: hunter2}
        tls: true
        """,
    )
    fast = {"machines": ["one"], "scheduler": "priority", "fit": "worst", "max_gpus_per_user": 2}
    fast |= {"preemption": False, "preemption_warning_seconds": 300, "minimum_run_seconds": 600}
    fast |= {"allow_host_network": True, "rdma_resource": "rdma/hca", "task_disk_limit_mib": 2048}
    fast |= {"idle_gpus": {"warn_seconds": 3600, "stop_seconds": 5400, "max_utilization": 0.05}}
    assert settings_of(config) == Settings(
        cluster_id="north",
        hdfs=HDFS,
        api_port=8001,
        portal_port=8002,
        gateway_port=443,
        admin_username="root",
        token_lifetime_seconds=43_200,
        anonymous_reads=True,
        rate_limits={
            "requests_per_minute": 1,
            "job_lists_per_minute": 2,
            "submissions_per_hour": 3,
            "failed_logins_per_minute": 0,
        },
        default_job_image="example.com/base:1",
        log_limit_bytes=2**30,
        time_limit_seconds=172_800,
        self_test_interval_seconds=300,
        virtual_clusters={
            "default": {"capacity": 1},
            "Vision": {"capacity": 3, "max_capacity": 80, "pool": "fast", "description": "2026"},
        },
        pools={"default": {}, "fast": fast},
        oidc={"issuer": "https://id.example.com", "client_id": "0123", "client_secret": "hunter2"},
    )
    assert config.services.sections["pylon"] == {"port": 443} | OTHER_PORTS
    assert "hunter2" not in repr(config)


@pytest.mark.parametrize("section", ["hadoop", "hadoop-resource-manager"])
@pytest.mark.parametrize(
    ("clusters", "expected"),
    [
        ("{a: {capacity: 20}, b: {capacity: -5}}", {"default": 0, "a": 20, "b": 0}),
        ("{a: {capacity: 0}}", {"default": 100, "a": 100}),
    ],
)
def test_openpais_virtual_clusters(tmp_path, section, clusters, expected):
    config = load(tmp_path, services=f"{section}:\n  virtualClusters: {clusters}")
    assert (capacities(config), config.warnings) == (expected, ())


def test_hived_cells_become_weights_and_the_rest_is_named(tmp_path):
    config = load(
        tmp_path,
        services="""\
        hivedscheduler:
          config: |
            physicalCluster:
              skuTypes: {K80: {gpu: 1, cpu: 4, memory: 8Gi}}
              cellTypes:
                NODE: {childCellType: K80, childCellNumber: 4, isNodeLevel: true}
                POOL: {childCellType: NODE, childCellNumber: 3}
            virtualClusters:
              default: {virtualCells: [{cellType: POOL.NODE, cellNumber: 2}]}
              vc1: {virtualCells: [{cellType: POOL.NODE.K80, cellNumber: 3}]}
        """,
    )
    assert capacities(config) == {"default": 8, "vc1": 3}
    assert "Not read: `skuTypes`" in config.warnings[0].cause


def test_older_spellings(tmp_path):
    config = load(
        tmp_path,
        services="""\
        cluster:
          common: {clusterid: old, data-path: /mnt}
        restserver: {server-port: 8001}
        pylon:
          ssl: {crt_path: a.crt, key_path: a.key}
        authentication:
          OIDC: true
          AAD:
            wellKnownURL: https://id.example.com/v2.0/.well-known/openid-configuration
            clientID: a
            clientSecret: b
        """,
    )
    services, settings = config.services, settings_of(config)
    assert (settings.cluster_id, services.data_path, settings.api_port) == ("old", "/mnt", 8001)
    assert settings.oidc.issuer == "https://id.example.com/v2.0"
    assert (services.tls.key_file, config.warnings) == (tmp_path / "a.key", ())


def test_sign_in_that_is_half_set_up_is_not_quietly_off(tmp_path):
    found = refusals(load, tmp_path, services="authentication:\n  OIDC: true")
    assert found[0].startswith("services-configuration.yaml:2: `oidc.issuer` is missing")


def test_a_section_is_free_only_for_a_service_of_the_admins_own(tmp_path):
    text = "grafana:\n  Some_Key: [1, two]\n"
    assert "`Some_Key` is not a known key" in described(load(tmp_path, services=text).warnings)[0]
    (tmp_path / "services/grafana").mkdir(parents=True)
    (tmp_path / "services/grafana/service.yaml").touch()
    config = load(tmp_path, services=text)
    assert (config.services.sections["grafana"], config.warnings) == ({"Some_Key": [1, "two"]}, ())


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        *(
            (f"cluster: {{data-path: {path}}}", "belongs to the system")
            for path in ("/", "//etc", "/data/../usr/x", "/var/lib/", "/opt/paictl/x")
        ),
        ("cluster: {data-path: data}", "absolute"),
        ("cluster: {data-path: /var/lib/etcd/x}", "inside etcd's"),
        ("rest-server: {server-port: 9286}", "webportal uses it"),
        ("pylon: {port: 6443}", "API server uses it"),
        ("pylon: {port: 22}", "SSH uses it"),
        ("pylon: {det-port: 9186}", "rest-server uses it"),
        ("pylon: 80", "`key: value` lines"),
        ("rest-server: {jwt-expire-time: 500ms}", "not a length of time"),
        ("rest-server: {jwt-expire-time: 7}", "only 7 s"),
        ("rest-server: {job-log-limit: 256}", "not a size"),
        ("rest-server: {default-pai-admin-username: a~b}", "not a user name"),
        ("rest-server: {anonymous-read: true}", "Did you mean `anonymous-reads`?"),
        ("virtual-clusters: {a: {pool: defualt}}", "Did you mean `default`?"),
        ("virtual-clusters: {a: {capacity: .inf}}", "finite"),
        ("pools: {a: {machines: [head]}}", "No machine that takes jobs is called `head`"),
        ("pools: {a: {machines: one}, b: {machines: 192.0.2.2}}", "one is already in the pool `a`"),
        ("pools: {a: {idle-gpus: {stop-after: 2h}}}", "`pools.a.idle-gpus.warn-after` is missing"),
        ("pools: {a: {idle-gpus: {warn-after: 30}}}", "only 30 s"),
        ("pools: {a: {idle-gpus: {warn-after: 2h, stop-after: 1h}}}", "no time after the warning"),
        ("pools: {a: {idle-gpus: {warn-after: 1h, max-percent: 100}}}", "99"),
        ("pools: {a: {idle-gpus: 1h}}", "`key: value` lines"),
        ("pools: {a: {task-disk-limit: 100}}", "not a size"),
        ("default-pools: {aux: cpus}", "There is no pool `cpus`"),
        ("tls: {key-file: a}", "go together"),
        (
            "oidc: {issuer: 'https://id.example.com', client-id: a}",
            "`oidc.client-secret` is missing",
        ),
    ],
)
def test_bad_settings_are_named_at_their_line(tmp_path, line, expected):
    (refusal,) = refusals(load, tmp_path, services=f"# first\n{line}")
    assert refusal.startswith("services-configuration.yaml:2: ")
    assert expected in refusal
