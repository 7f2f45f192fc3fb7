"""Hadoop in the bundle: only when wanted, from Maven's mirror or from Apache's release."""

import hashlib
import io
import json
import subprocess
import tarfile

import pytest

from pai_management.bundle import BundleRequest, build_bundle
from pai_management.bundle.hadoop import hadoop_layer
from pai_management.bundle.lock_file import read_lock_file
from pai_management.bundle.maven import maven_mirror
from pai_management.progress import Progress
from tests.support.bundles import new_workshop, problems_of, unpack
from tests.support.hadoop import install_hadoop

RELEASE = "archive.apache.org/dist/hadoop/common/hadoop-3.5.0/hadoop-3.5.0.tar.gz"
WITH_HADOOP = frozenset({"hadoop"})


@pytest.fixture
def maven_settings(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("MAVEN_HOME", str(tmp_path / "absent"))
    monkeypatch.delenv("PAICTL_MAVEN_MIRROR", raising=False)
    (tmp_path / ".m2").mkdir()

    def write(text):
        whole = f'<settings xmlns="http://maven.apache.org/SETTINGS/1.2.0">{text}</settings>'
        (tmp_path / ".m2/settings.xml").write_text(whole, "utf-8-sig")

    return write


def mirrors(*entries):
    each = "<mirror><id>{0}</id><mirrorOf>{0}</mirrorOf><url> {1}/ </url></mirror>"
    return f"<mirrors>{''.join(each.format(*entry) for entry in entries)}</mirrors>"


def publish(web, files):
    """`files` has the content, or the path, of each file below the release's one folder."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=0) as archive:
        for name, content in files.items():
            data = content if isinstance(content, bytes) else content.read_bytes()
            header = tarfile.TarInfo(f"hadoop-3.5.0/{name}")
            header.size = len(data)
            archive.addfile(header, io.BytesIO(data))
    web.put(RELEASE, packed.getvalue())
    digest = hashlib.sha512(packed.getvalue()).hexdigest()
    web.put(f"{RELEASE}.sha512", f"SHA512 (hadoop-3.5.0.tar.gz) = {digest}\n".encode())


def test_it_is_built_only_when_wanted_and_stays_locked_when_not(tmp_path):
    built = build_bundle(BundleRequest("amd64", folder=tmp_path), Progress())
    assert {"hadoop", "java"}.isdisjoint(built.images)
    assert "hadoop" not in read_lock_file(tmp_path)["packages/amd64"].parts

    build_bundle(BundleRequest("amd64", folder=tmp_path, optional_images=WITH_HADOOP), Progress())
    locked = (tmp_path / "bundle-lock.json").read_text()
    jars = json.loads(locked)["bundles"]["packages/amd64"]["parts"]["hadoop"]["packages"]
    assert {"hadoop-hdfs", "hadoop-yarn-server-nodemanager"} <= {jar["name"] for jar in jars}
    build_bundle(BundleRequest("amd64", folder=tmp_path), Progress())
    assert (tmp_path / "bundle-lock.json").read_text() == locked


def test_it_crosses_an_air_gap_only_in_a_file_that_was_built_with_it(tmp_path, use_new_cache):
    wanted = BundleRequest("amd64", optional_images=WITH_HADOOP)
    image = build_bundle(wanted, Progress(), output=tmp_path / "with").images["hadoop"]
    build_bundle(BundleRequest("amd64"), Progress(), output=tmp_path / "without")
    use_new_cache(warm=False)
    [problem] = problems_of(build_bundle, wanted, Progress(), file=tmp_path / "without")
    assert "was built for another configuration" in problem.cause
    assert "--with" in problem.fix
    carried = build_bundle(wanted, Progress(), file=tmp_path / "with").images["hadoop"]
    assert carried.manifest.digest == image.manifest.digest
    for name in ("with", "without"):
        (tmp_path / name).unlink()


def test_apaches_release_is_trimmed_and_runs(web, tmp_path):
    real = install_hadoop(tmp_path / "real")
    kept = {str(path.relative_to(real)): path for path in real.glob("share/**/*") if path.is_file()}
    kept |= {"LICENSE.txt": b"", "lib/native/libhdfs.so.0.0.0": b""}
    bulk = ("share/doc/index.html", "share/hadoop/tools/lib/bundle-2.jar", "sbin/start-all.sh")
    bulk += ("share/hadoop/hdfs/hadoop-hdfs-3.5.0-tests.jar", "share/hadoop/yarn/sources/a.jar")
    publish(web, kept | dict.fromkeys(bulk, b""))

    workshop = new_workshop(tmp_path / "cache", source="upstream", download_mirror=web.url)
    home = unpack([hadoop_layer(workshop).blob], tmp_path / "root") / "opt/hadoop"
    found = {str(path.relative_to(home)) for path in home.rglob("*") if path.is_file()}
    assert found == {*kept, "bin/hadoop", "bin/hdfs", "bin/mapred", "bin/yarn"}
    assert "Hadoop 3.5.0" in subprocess.check_output([home / "bin/hdfs", "version"], text=True)
    [release] = workshop.lock.bundle.parts["hadoop"].packages
    assert release.sha256 == hashlib.sha256((web.folder / RELEASE).read_bytes()).hexdigest()


@pytest.mark.parametrize(
    ("path", "cause"),
    [(RELEASE, "does not have its published SHA-512"), (f"{RELEASE}.sha512", "holds no SHA-512")],
)
def test_a_release_that_cannot_be_verified_is_refused(web, tmp_path, path, cause):
    publish(web, {"LICENSE.txt": b""})
    web.put(path, b"<html>Sign in</html>")
    workshop = new_workshop(tmp_path / "cache", source="upstream", download_mirror=web.url)
    [problem] = problems_of(hadoop_layer, workshop)
    assert cause in problem.cause
    assert list((tmp_path / "cache/blobs").iterdir()) == []


def test_jars_come_through_mavens_mirror_and_login_and_are_verified(
    web, tmp_path, maven_settings, monkeypatch
):
    monkeypatch.setenv("SECRET", "p@ss")
    login = "<id>*</id><username>me</username><password>${env.SECRET}</password>"
    maven_settings(f"{mirrors(('*', web.url))}<servers><server>{login}</server></servers>")
    web.put("org/apache/hadoop/hadoop-hdfs/3.5.0/hadoop-hdfs-3.5.0.jar", b"something else")
    problems = problems_of(hadoop_layer, new_workshop(tmp_path / "cache"))
    assert any("hdfs-3.5.0.jar is not the file that was expected" in p.cause for p in problems)
    assert {headers["Authorization"] for _, headers in web.requests} == {"Basic bWU6cEBzcw=="}
    assert {problem.where for problem in problems} == {web.url}


def test_the_mirror_is_chosen_as_maven_does(maven_settings, monkeypatch):
    one, two = "https://one.invalid", "https://two.invalid"
    for entries, chosen in (
        ((("*", one), ("central", two)), two),
        ((("*,!central", one), ("other, external:*", two)), two),
    ):
        maven_settings(mirrors(*entries))
        assert maven_mirror().url == chosen
    for text in (mirrors(("snapshots", one), ("external:http:*", two)), "<unclosed>"):
        maven_settings(text)
        assert maven_mirror().url.endswith("/maven2")
    monkeypatch.setenv("PAICTL_MAVEN_MIRROR", f"{one}/")
    assert maven_mirror().url == one


@pytest.mark.parametrize(("exempt", "proxy"), [("a|*.invalid", None), ("a", "http://gate:3128")])
def test_mavens_proxy_is_followed(maven_settings, exempt, proxy):
    gate = f"<host>gate</host><port>3128</port><nonProxyHosts>{exempt}</nonProxyHosts>"
    maven_settings(
        f"{mirrors(('*', 'https://one.invalid'))}<proxies><proxy>{gate}</proxy></proxies>"
    )
    assert maven_mirror().proxy == proxy
