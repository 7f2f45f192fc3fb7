"""Against a small signed archive, made with dpkg-deb and gpg."""

import hashlib
import lzma
import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, strategies

from pai_management.bundle import debian_release
from pai_management.bundle.debian_index import DebianIndex, is_newer
from pai_management.bundle.debian_layers import System, add_packages
from tests.support.bundles import new_workshop, problems_of, unpack

LIST = "main/binary-amd64/Packages.xz"


class Archive:
    def __init__(self, web, gpg):
        self.web, self.gpg = web, gpg
        self.suites = {"trixie": {}, "trixie-security": {}}

    def add(self, name, version="1", relations="", files=(), suite="trixie"):
        control = f"Package: {name}\nVersion: {version}\nArchitecture: amd64\n{relations}".strip()
        with tempfile.TemporaryDirectory() as folder:
            root = Path(folder, "root")
            texts = {f"usr/share/{name}": version, "DEBIAN/control": f"{control}\n"}
            for path, text in (texts | dict.fromkeys(files, "")).items():
                (root / path).parent.mkdir(parents=True, exist_ok=True)
                (root / path).write_text(text)
            (root / "DEBIAN").chmod(0o755)
            subprocess.run(["dpkg-deb", "-z1", "-b", root], check=True, capture_output=True)
            content = Path(folder, "root.deb").read_bytes()
        path = f"pool/{name}_{version}.deb"
        self.web.put(path, content)
        sha256 = hashlib.sha256(content).hexdigest()
        entry = f"{control}\nFilename: {path}\nSize: {len(content)}\nSHA256: {sha256}\n"
        self.suites[suite][name] = entry

    def publish(self, valid_until="Fri, 01 Jan 2100 00:00:00 UTC"):
        for suite, entries in self.suites.items():
            packed = lzma.compress("\n".join(entries.values()).encode(), preset=0)
            self.web.put(f"dists/{suite}/{LIST}", packed)
            line = f" {hashlib.sha256(packed).hexdigest()} {len(packed)} {LIST}"
            release = f"Codename: {suite}\nValid-Until: {valid_until}\nSHA256:\n{line}\n".encode()
            self.web.put(f"dists/{suite}/InRelease", self.gpg("--clearsign", input=release))


@pytest.fixture(scope="module")
def gpg():
    with tempfile.TemporaryDirectory() as home:

        def run(*arguments, input=b""):
            command = ["gpg", "--homedir", home, "--batch", "--quiet", "--passphrase=", *arguments]
            return subprocess.check_output(command, input=input)

        run("--quick-generate-key", "archive", "ed25519")
        yield run
        subprocess.run(["gpgconf", "--homedir", home, "--kill", "gpg-agent"], check=True)


@pytest.fixture
def archive(web, gpg, tmp_path, monkeypatch):
    (tmp_path / "key.gpg").write_bytes(gpg("--export"))
    monkeypatch.setattr(debian_release, "_DEBIAN_KEYRING", tmp_path / "key.gpg")
    monkeypatch.setenv("PAICTL_DEBIAN_MIRROR", web.url)
    monkeypatch.setenv("PAICTL_DEBIAN_SECURITY_MIRROR", web.url)
    archive = Archive(web, gpg)
    archive.add("tool")
    archive.publish()
    return archive


@pytest.fixture
def workshop(tmp_path):
    return new_workshop(tmp_path / "cache")


def install(workshop, *wanted, without=()):
    return add_packages(workshop, DebianIndex(workshop, "trixie"), System(), "x", wanted, without)


def versions(workshop):
    return {p.name: p.version for p in workshop.lock.bundle.parts["x layer"].packages}


def test_dependencies_come_along_with_their_security_updates(archive, workshop):
    relations = "Pre-Depends: early\nDepends: lib:any (>= 1), awk, unwanted, debconf, x | tool"
    archive.add("app", relations=relations)
    archive.add("early", "2", "Depends: app")
    archive.add("early", "2~old", suite="trixie-security")
    archive.add("lib", "1.0-1")
    archive.add("lib", "1.0-1+deb13u1", suite="trixie-security")
    archive.add("mawk", relations="Provides: awk (= 1)")
    archive.publish()
    install(workshop, "app", "tool", without=["unwanted"])
    expected = {"app": "1", "early": "2", "lib": "1.0-1+deb13u1", "mawk": "1", "tool": "1"}
    assert versions(workshop) == expected


def test_a_layer_is_trimmed_and_merged_into_usr(archive, workshop, tmp_path):
    kept = ["usr/share/doc/app/copyright", "usr/lib/app/large-ish"]
    dropped = ["usr/share/doc/app/NEWS", "usr/share/locale/de/app.mo", "usr/lib/app/large/part"]
    archive.add("app", files=[*kept, *dropped, "bin/app"])
    archive.publish()
    [layer] = install(workshop, "app", without=["/usr/lib/app/large"]).layers
    root = unpack([layer.blob], tmp_path / "root")
    files = {str(path.relative_to(root)) for path in root.rglob("*") if path.is_file()}
    assert files == {*kept, "usr/bin/app", "usr/share/app"}
    assert not (root / "bin").exists()


def test_an_unknown_package_is_named(archive, workshop):
    [problem] = problems_of(install, workshop, "toool")
    assert "no package toool" in problem.cause


def test_a_lock_gives_the_same_layer_from_an_empty_cache_until_renewed(archive, workshop, tmp_path):
    first = install(workshop, "tool")
    archive.add("tool", "2")
    archive.publish()
    archive.web.requests.clear()
    again = install(new_workshop(tmp_path / "empty", workshop.lock.bundle), "tool")
    assert again.layers[0].blob.digest == first.layers[0].blob.digest
    assert [path for path, _ in archive.web.requests] == ["/pool/tool_1.deb"]

    renewed = new_workshop(workshop.store.folder, workshop.lock.bundle, renew=True)
    install(renewed, "tool")
    assert versions(renewed) == {"tool": "2"}


def test_a_locked_package_that_left_the_mirror_is_explained(archive, workshop, tmp_path):
    install(workshop, "tool")
    (archive.web.folder / "pool/tool_1.deb").unlink()
    [problem] = problems_of(install, new_workshop(tmp_path / "empty", workshop.lock.bundle), "tool")
    assert "locked to tool 1" in problem.cause
    assert "--update" in problem.fix


@pytest.mark.parametrize(
    ("path", "old", "new", "cause"),
    [
        ("dists/trixie/InRelease", b"SHA256:\n", b"SHA256:\n 0\n", "signature"),
        ("dists/trixie/InRelease", b"-----BEGIN PGP SIGNED", b"", "signature"),
        (f"dists/trixie/{LIST}", b"7zXZ", b"7zXY", "not the file that was expected"),
        ("pool/tool_1.deb", b"debian-binary", b"debian-binarY", "not the file that was expected"),
    ],
)
def test_an_altered_archive_is_refused(archive, workshop, path, old, new, cause):
    archive.web.put(path, (archive.web.folder / path).read_bytes().replace(old, new))
    [problem] = problems_of(install, workshop, "tool")
    assert cause in problem.cause


def test_text_outside_the_signature_counts_for_nothing(archive, workshop):
    signed = (archive.web.folder / "dists/trixie/InRelease").read_bytes()
    archive.web.put("dists/trixie/InRelease", f" {'0' * 64} 1 {LIST}\n\n".encode() + signed)
    assert install(workshop, "tool").packages == {"tool"}


def test_another_suites_release_is_refused(archive, workshop):
    other = (archive.web.folder / "dists/trixie-security/InRelease").read_bytes()
    archive.web.put("dists/trixie/InRelease", other)
    [problem] = problems_of(install, workshop, "tool")
    assert "is not Debian's trixie" in problem.cause


def test_an_unknown_key_is_refused(archive, workshop, tmp_path):
    (tmp_path / "key.gpg").write_bytes(b"")
    [problem] = problems_of(install, workshop, "tool")
    assert "debian-archive-keyring" in problem.fix


def test_no_gpgv_and_no_tls_draws_a_warning(archive, workshop, monkeypatch):
    monkeypatch.setenv("PATH", "/nowhere")
    assert install(workshop, "tool").packages == {"tool"}
    assert "Nothing vouches" in workshop.progress.warnings[0].cause


def test_an_expired_release_draws_a_warning(archive, workshop):
    install(workshop, "tool")
    assert workshop.progress.warnings == []
    archive.publish(valid_until="Wed, 01 Jan 2020 00:00:00 UTC")
    renewed = new_workshop(workshop.store.folder, renew=True)
    install(renewed, "tool")
    assert "expired" in renewed.progress.warnings[0].cause


VERSIONS = strategies.from_regex(r"([01]:)?[01][01a.+~]{0,3}(-[01a.+~]{1,3})?", fullmatch=True)


@given(VERSIONS, VERSIONS)
def test_versions_are_ordered_as_dpkg_orders_them(one, other):
    dpkg = subprocess.run(["dpkg", "--compare-versions", one, "gt", other], check=False)
    assert is_newer(one, other) == (dpkg.returncode == 0)
