"""services-configuration.yaml, in today's spelling."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from pai_formats.documents import Document
from pai_management.config.addresses import AddressOrRange, Host, Url
from pai_management.config.agent_keys import AgentKeys, agent_settings, read_agents
from pai_management.config.artifact_keys import ArtifactsKeys, artifact_settings
from pai_management.config.backup_keys import BackupKeys, backup_settings
from pai_management.config.driver_keys import DriversKeys
from pai_management.config.findings import Findings
from pai_management.config.hadoop_keys import HadoopKeys, hadoop_settings, platform_hdfs
from pai_management.config.image_keys import ImagesKeys, RegistryKeys
from pai_management.config.logins import local_path
from pai_management.config.model import Machine, ServiceSettings, TlsSettings, TypedSecrets
from pai_management.config.monitoring_keys import (
    AlertManagerKeys,
    GrafanaKeys,
    NodeExporterKeys,
    PrometheusKeys,
)
from pai_management.config.sharing import (
    DefaultImagesKeys,
    DefaultPoolsKeys,
    PoolKeys,
    VirtualClusterKeys,
    check_pool_name,
    pool_settings,
    virtual_cluster_settings,
)
from pai_management.config.spark_keys import SparkKeys, spark_section
from pai_management.config.storage_keys import (
    NamedStorageKeys,
    StorageKeys,
    platform_storage,
    storage_settings,
)
from pai_management.config.values import (
    Count,
    DataFolder,
    Duration,
    ImageName,
    Keys,
    Label,
    OneOrMore,
    Period,
    Port,
    Secret,
    Size,
    Switch,
    Word,
    matching,
)

DET_PORT = 8080
DASHBOARD_PORT = 9090

_DEFAULTS = ServiceSettings()


def _long_enough(password: str) -> str:
    if len(password) < 6:
        raise ValueError("this is shorter than 6 characters.", "Choose a longer password.")
    return password


def _tls_keys(value: object) -> object:
    return {"true": {}, "yes": {}, "on": {}, "false": None, "no": None, "off": None}.get(
        str(value).lower(), value
    )


AdminPassword = Annotated[Secret, AfterValidator(_long_enough)]
Username = Annotated[
    Word, matching(r"\w[\w.@-]{0,63}", "a user name", "Use up to 64 letters, digits and `_.@-`.")
]
Issuer = Annotated[
    Url, AfterValidator(lambda url: url.removesuffix("/.well-known/openid-configuration"))
]


class ClusterKeys(Keys):
    cluster_id: Label = _DEFAULTS.cluster_id
    data_path: DataFolder = Field(_DEFAULTS.data_path, description="Where services keep data.")


class RestServerKeys(Keys):
    server_port: Port = 9186
    default_pai_admin_username: Username = "admin"
    default_pai_admin_password: AdminPassword | None = Field(
        None, description="Unset: generated, and kept in secrets.yaml."
    )
    jwt_secret: Secret | None = Field(None, description="Unset: generated.")
    jwt_expire_time: Period = Field(
        "7d", validate_default=True, description="The longest that a login lasts."
    )
    anonymous_reads: Switch = Field(False, description="Let anyone read jobs, as OpenPAI did.")
    rate_limit_api_per_min: Count = 600
    rate_limit_list_job_per_min: Count = 120
    rate_limit_submit_job_per_hour: Count = 3600
    rate_limit_failed_login_per_min: Count = 10
    default_job_image: ImageName = ""
    job_log_limit: Size = Field(
        "256Mi", validate_default=True, description="For each attempt of each task."
    )
    job_time_limit: Period | None = Field(None, description="The longest that any job may run.")
    machine_lost_after: Annotated[Duration, Field(ge=5, le=86_400)] = Field(
        "2m", validate_default=True, description="Until the tasks of a silent machine move."
    )


class WebportalKeys(Keys):
    server_port: Port = 9286


class DashboardKeys(Keys):
    server_port: Port | None = Field(
        None, description="Unset: 9090, or the nearest below it that no other service has."
    )


class PylonKeys(Keys):
    port: Port | None = Field(None, description="Unset: 80, or 443 with TLS.")
    det_port: Annotated[Count, Field(le=65535)] | None = Field(
        None, description="For Determined's `det`. Unset: 8080, unless a service has that. 0: none."
    )
    pages_port: Port = Field(9287, description="For Hadoop's and Spark's pages.")
    notebook_port: Port = Field(9288, description="For the portal's notebooks and TensorBoards.")


class PostgresqlKeys(Keys):
    max_connections: int = Field(200, ge=100, le=10_000)
    shared_buffers: Size = Field("128Mi", validate_default=True)


class EndToEndTestKeys(Keys):
    interval_minutes: int = Field(30, ge=1, le=525_600)


class JobFirewallKeys(Keys):
    open_ports: tuple[Port, ...] = Field((), description="The machines' TCP ports that jobs reach.")
    admit: Annotated[tuple[AddressOrRange, ...], OneOrMore] = Field(
        (), description="Addresses and ranges that reach Hadoop's and Spark's ports."
    )
    admit_dev_boxes: Switch = Field(True, description="And those from which paictl has run.")


class OidcKeys(Keys):
    issuer: Issuer
    client_id: Word
    client_secret: Secret
    scopes: Word = "openid profile email"
    username_claim: Word = "preferred_username"
    groups_claim: Word = "groups"


class TlsKeys(Keys):
    certificate_file: Word | None = None
    key_file: Word | None = None
    names: Annotated[tuple[Host, ...], OneOrMore] = Field(
        (), description="More names and addresses for a generated certificate."
    )

    @model_validator(mode="after")
    def _is_given_or_generated(self) -> Self:
        if bool(self.certificate_file) != bool(self.key_file):
            cause = "`certificate-file` and `key-file` go together."
            raise ValueError(cause, "Give both, or neither to have them generated.")
        if self.certificate_file and self.names:
            raise ValueError("`names` is only for a generated certificate.", "Remove `names`.")
        return self

    def settings(self, folder: Path) -> TlsSettings:
        files = (local_path(self.certificate_file, folder), local_path(self.key_file, folder))
        return TlsSettings(*files, names=self.names)


class ServicesFile(Keys):
    cluster: ClusterKeys = Field(default_factory=ClusterKeys)
    rest_server: RestServerKeys = Field(default_factory=RestServerKeys)
    webportal: WebportalKeys = Field(default_factory=WebportalKeys)
    k8s_dashboard: DashboardKeys = Field(default_factory=DashboardKeys)
    pylon: PylonKeys = Field(default_factory=PylonKeys)
    postgresql: PostgresqlKeys = Field(default_factory=PostgresqlKeys)
    registry: RegistryKeys = Field(default_factory=RegistryKeys)
    images: ImagesKeys = Field(default_factory=ImagesKeys)
    storage: StorageKeys = Field(default_factory=StorageKeys)
    storages: dict[Label, NamedStorageKeys] = Field(default_factory=dict)
    artifacts: ArtifactsKeys = Field(default_factory=ArtifactsKeys)
    end_to_end_test: EndToEndTestKeys = Field(default_factory=EndToEndTestKeys)
    drivers: DriversKeys = Field(default_factory=DriversKeys)
    job_firewall: JobFirewallKeys = Field(default_factory=JobFirewallKeys)
    hadoop: HadoopKeys = Field(default_factory=HadoopKeys)
    spark: SparkKeys = Field(default_factory=SparkKeys)
    prometheus: PrometheusKeys = Field(default_factory=PrometheusKeys)
    node_exporter: NodeExporterKeys = Field(default_factory=NodeExporterKeys)
    alert_manager: AlertManagerKeys = Field(default_factory=AlertManagerKeys)
    grafana: GrafanaKeys = Field(default_factory=GrafanaKeys)
    virtual_clusters: dict[Label, VirtualClusterKeys] = Field(default_factory=dict)
    pools: dict[Label, PoolKeys] = Field(default_factory=dict)
    default_pools: DefaultPoolsKeys = Field(default_factory=DefaultPoolsKeys)
    default_images: DefaultImagesKeys = Field(default_factory=DefaultImagesKeys)
    agents: dict[Label, AgentKeys] = Field(default_factory=dict)
    backup: BackupKeys | None = None
    oidc: OidcKeys | None = None
    tls: Annotated[
        TlsKeys | None, BeforeValidator(_tls_keys, json_schema_input_type=bool | TlsKeys)
    ] = Field(None, description="`true` for a generated certificate.")

    @property
    def gateway_port(self) -> int:
        return self.pylon.port or (443 if self.tls else 80)

    @property
    def dashboard_port(self) -> int:
        taken = {self.rest_server.server_port, self.webportal.server_port, self.registry.port}
        taken |= {self.pylon.port or 0, self.pylon.det_port or 0, self.pylon.pages_port}
        free = (port for port in range(DASHBOARD_PORT, 0, -1) if port not in taken)
        return self.k8s_dashboard.server_port or next(free)

    @property
    def det_port(self) -> int:
        if self.pylon.det_port is not None:
            return self.pylon.det_port
        taken = (self.gateway_port, self.rest_server.server_port, self.webportal.server_port)
        return 0 if DET_PORT in (*taken, self.registry.port) else DET_PORT


def service_settings(
    file: ServicesFile,
    own_sections: Mapping[str, Mapping[str, object]],
    machines: Sequence[Machine],
    document: Document,
    findings: Findings,
) -> ServiceSettings:
    rest = file.rest_server
    pools = pool_settings(file.pools, file.default_images, machines, document, findings)
    machines_of = {name: pool["machines"] for name, pool in pools.items()}
    agents = read_agents(file.agents, machines_of, machines, document, findings)
    for use, pool in file.default_pools:
        check_pool_name(pool, pools, document.where(["default-pools", use]), findings)
    sharing = {
        "virtual_clusters": virtual_cluster_settings(
            file.virtual_clusters, file.pools, document, findings
        ),
        "pools": pools,
        "default_pools": file.default_pools.model_dump(),
        "agents": agent_settings(agents),
    }
    spark = spark_section(file.spark, machines, document, findings)
    hadoop = hadoop_settings(file.hadoop, machines, document, findings)
    monitoring = {
        "prometheus": file.prometheus.model_dump(by_alias=True),
        "node-exporter": file.node_exporter.model_dump(by_alias=True),
        "alert-manager": file.alert_manager.section(),
        "grafana": file.grafana.model_dump(by_alias=True),
    }
    backup = backup_settings(file.backup, machines, document, findings)
    replaceable = monitoring | {"backup": {"enabled": bool(backup)}}
    return ServiceSettings(
        cluster_id=file.cluster.cluster_id,
        data_path=file.cluster.data_path,
        sections={**replaceable, **own_sections, **_sections(file), "spark": spark},
        platform=_platform_settings(file) | sharing | {"hdfs": platform_hdfs(hadoop, machines)},
        pool_names=tuple(pools),
        agents=agents,
        tls=file.tls.settings(Path(document.source).parent) if file.tls else None,
        registry=file.registry.settings(Path(document.source).parent),
        hadoop=hadoop,
        monitoring=monitoring,
        drivers=file.drivers.settings(),
        cuda_versions=file.images.cuda_versions,
        storage=storage_settings(
            file.storage, file.storages, file.cluster.data_path, machines, document, findings
        ),
        artifacts=artifact_settings(file.artifacts, file.storage, document, findings),
        backup=backup,
        typed_secrets=TypedSecrets(
            admin_password=rest.default_pai_admin_password,
            admin_password_origin=document.where(["rest-server", "default-pai-admin-password"]),
            jwt_secret=rest.jwt_secret,
            jwt_secret_origin=document.where(["rest-server", "jwt-secret"]),
            oidc_client_secret=file.oidc.client_secret if file.oidc else None,
            smtp_password=file.alert_manager.smtp_auth_password,
            webhook_url=file.alert_manager.webhook_url,
            heartbeat_url=file.alert_manager.heartbeat_url,
        ),
    )


def _sections(file: ServicesFile) -> dict[str, dict[str, object]]:
    secrets = {"default_pai_admin_password", "jwt_secret"}
    return {
        "rest-server": file.rest_server.model_dump(by_alias=True, exclude=secrets),
        "webportal": file.webportal.model_dump(by_alias=True),
        "pylon": {
            "port": file.gateway_port,
            "det-port": file.det_port,
            "pages-port": file.pylon.pages_port,
            "notebook-port": file.pylon.notebook_port,
        },
        "postgresql": file.postgresql.model_dump(by_alias=True),
        "end-to-end-test": file.end_to_end_test.model_dump(by_alias=True),
        "hadoop": {"enabled": file.hadoop.enabled},
        "job-firewall": file.job_firewall.model_dump(by_alias=True),
    }


def _platform_settings(file: ServicesFile) -> dict[str, object]:
    rest = file.rest_server
    return {
        "cluster_id": file.cluster.cluster_id,
        "admin_username": rest.default_pai_admin_username,
        "token_lifetime_seconds": rest.jwt_expire_time,
        "anonymous_reads": rest.anonymous_reads,
        "rate_limits": {
            "failed_logins_per_minute": rest.rate_limit_failed_login_per_min,
            "requests_per_minute": rest.rate_limit_api_per_min,
            "job_lists_per_minute": rest.rate_limit_list_job_per_min,
            "submissions_per_hour": rest.rate_limit_submit_job_per_hour,
        },
        "oidc": file.oidc and file.oidc.model_dump(exclude={"client_secret"}),
        "storage": platform_storage(file.storage, file.storages, file.cluster.data_path),
        "spark": file.spark.for_platform(),
        "api_port": rest.server_port,
        "portal_port": file.webportal.server_port,
        "gateway_port": file.gateway_port,
        "dashboard_port": file.dashboard_port,
        "notebook_port": file.pylon.notebook_port,
        "log_limit_bytes": rest.job_log_limit * 2**20,
        "time_limit_seconds": rest.job_time_limit,
        "job_timeouts": {"machine_lost_seconds": rest.machine_lost_after},
        "self_test_interval_seconds": file.end_to_end_test.interval_minutes * 60,
        **({"default_job_image": rest.default_job_image} if rest.default_job_image else {}),
    }
