"""What is refused at once, with nothing stored."""

import io
import tarfile
from datetime import timedelta

import pytest

from pai_platform import jobs
from pai_platform.errors import ApiError
from pai_platform.jobs.code import discard_unused_code
from pai_platform.store.artifacts import FolderStore
from tests.support.job_texts import role


def archive(*members):
    """Each member is a name, or a name, a kind and a link's target."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as tar:
        for member in members:
            info = tarfile.TarInfo(member if isinstance(member, str) else member[0])
            if not isinstance(member, str):
                info.type, info.linkname = member[1:]
            tar.addfile(info)
    return packed


@pytest.mark.parametrize(
    ("job", "cause"),
    [
        ({"roles": role(gpus=5)}, "can never start.*node-1"),
        ({"roles": role(gpus=3, instances=3)}, "can never start"),
        ({"roles": role(gpus=1), "paictl": {"gpuType": "h100"}}, "can never start.*h100"),
        ({"defaults": {"virtualCluster": "nobody"}}, "nobody is not found. There are: default"),
        ({"paictl": {"pool": "nowhere"}}, "nowhere is not found. There are: default"),
        ({"paictl": {"hostNetwork": True}}, "does not allow hostNetwork"),
        ({"roles": role(extraContainerOptions={"infiniband": True})}, "InfiniBand"),
        ({"paictl": {"timeLimit": "2h"}}, "longer than 3600 seconds"),
        ({"paictl": {"code": "a" * 64}}, "Upload it first"),
    ],
)
def test_a_job_that_cannot_run_here_is_refused(platform_with, job, cause):
    platform = platform_with(time_limit_seconds=3600)
    with pytest.raises(ApiError, match=cause):
        platform.submit(**job)
    assert jobs.count_jobs(platform.database, jobs.JobQuery()) == 0


def test_all_machines_count_before_a_job_is_refused(platform_with):
    platform = platform_with(virtual_clusters={"default": {"capacity": 1, "max_capacity": 5}})
    cluster = platform.kubernetes
    cluster.ready |= {f"node-{number}": True for number in range(3, 41)}
    cluster.cards["node-40"] = {"nvidia.com/gpu": "0", "memory": "128Gi"}
    platform.settle()
    platform.submit(role(memory=100_000), name="fits-only-the-one-with-no-cards")
    platform.submit(role(gpus=4), name="within-the-cap-on-the-whole-pool")
    with pytest.raises(ApiError, match="may hold at most 7 GPUs"):
        platform.submit(role(gpus=4, instances=2))


def test_a_name_is_free_again_once_its_job_is_deleted(platform):
    job = platform.submit()
    job.pods[0].output = b"old\n"
    with pytest.raises(ApiError, match="already exists"):
        platform.submit()
    with pytest.raises(ApiError, match="Stop it"):
        jobs.delete_job(platform.database, platform.artifacts, "ada", "train")
    assert job.exits().log().content == b"old\n"
    jobs.delete_job(platform.database, platform.artifacts, "ada", "train")
    assert not list(platform.artifacts.under("logs"))
    assert platform.submit().log().content == b""


def test_code_is_its_uploaders_and_is_kept_while_a_job_names_it(platform):
    packed = archive("train.py", ("data", tarfile.SYMTYPE, "/data"))
    used = jobs.store_code(platform.artifacts, "ada", packed)
    unused = jobs.store_code(platform.artifacts, "ada", archive("other.py"))
    with pytest.raises(ApiError, match="bo has uploaded no code"):
        platform.submit(user="bo", paictl={"code": used})
    (pod,) = platform.submit(paictl={"code": used}).starts().pods
    assert pod.files == {"code.tar.gz": packed.getvalue()}

    with platform.database.transaction() as session:
        discard_unused_code(session, platform.artifacts, platform.now() + timedelta(days=8))
    assert [jobs.has_code(platform.artifacts, "ada", c) for c in (used, unused)] == [True, False]


@pytest.mark.parametrize(
    ("packed", "cause"),
    [
        (archive("../outside"), "outside"),
        (archive("/outside"), "outside"),
        (archive(("hard", tarfile.LNKTYPE, "../outside")), "outside"),
        (archive(("link", tarfile.SYMTYPE, ".."), "link/file"), "through a symbolic link"),
        (archive(("link", tarfile.SYMTYPE, "../file"), "./link"), "through a symbolic link"),
        (
            archive(("link", tarfile.SYMTYPE, ".."), ("hard", tarfile.LNKTYPE, "link"), "hard/a"),
            "through a symbolic link",
        ),
        (
            archive(("link", tarfile.SYMTYPE, ".."), ("hard", tarfile.LNKTYPE, "link/a")),
            "through a symbolic link",
        ),
        (archive("a/b", "a-b", "a.b", ("a", tarfile.SYMTYPE, "..")), "through a symbolic link"),
        (archive(("device", tarfile.CHRTYPE, "")), "not an ordinary file"),
        (io.BytesIO(archive("cut").getvalue()[:-6]), "not a whole"),
        (io.BytesIO(), "not a whole"),
    ],
)
def test_code_that_would_not_unpack_inside_its_folder_is_refused(tmp_path, packed, cause):
    with pytest.raises(ApiError, match=cause):
        jobs.store_code(FolderStore(tmp_path), "ada", packed)
    assert not list(tmp_path.iterdir())
