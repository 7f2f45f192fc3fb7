"""The addresses here are only parsed."""

import os

import pytest

from pai_management.bundle.mirrors import conda_forge_mirror, debian_mirror

DEB822 = """\
Types: deb
URIs: http://off.example/debian
Suites: bookworm
Components: main
Enabled: no

Types: deb deb-src
# URIs: http://comment.example/debian
URIs: https://own.example/repo/debian-proxy/
Suites: bookworm bookworm-updates
Components: main contrib
Signed-By: /etc/apt/keyrings/own.gpg

Types: deb
URIs: https://own.example/repo/security
Suites: bookworm-security
Components: main
"""
PUBLIC = ("https://deb.debian.org/debian", "https://deb.debian.org/debian-security")


@pytest.fixture(autouse=True)
def plain_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in [name for name in os.environ if name.startswith(("CONDA", "MAMBA", "PAICTL"))]:
        monkeypatch.delenv(name)


def debian_urls(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text.replace("FOLDER", str(folder)))
    return tuple(debian_mirror(security=kind, apt_folder=folder).url for kind in (False, True))


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, PUBLIC),
        ({"sources.list": "deb http://ubuntu.example/ubuntu jammy main"}, PUBLIC),
        ({"sources.list.d/vendor.list": "deb https://vendor.example/php bookworm main"}, PUBLIC),
        ({"sources.list": "deb cdrom:[Debian]/ bookworm main"}, PUBLIC),
        ({"sources.list.d/debian.sources.bak": DEB822}, PUBLIC),
        (
            {"sources.list.d/debian.sources": DEB822},
            ("https://own.example/repo/debian-proxy", "https://own.example/repo/security"),
        ),
        (
            {
                "sources.list": "#deb http://old.example/debian trixie main\r\n"
                "deb [ arch=amd64 ] http://near.example/debian/ trixie main non-free\r\n"
            },
            ("http://near.example/debian", PUBLIC[1]),
        ),
        (
            {
                "sources.list": "deb mirror+file://FOLDER/mirrors trixie main",
                "mirrors": "# Nearest first\nhttps://cloud.example/debian\n",
            },
            ("https://cloud.example/debian", PUBLIC[1]),
        ),
    ],
)
def test_apt_sources_name_the_debian_mirrors(tmp_path, files, expected):
    assert debian_urls(tmp_path, files) == expected


def test_apts_proxy_and_key_apply_and_a_variable_wins(tmp_path, monkeypatch):
    proxy = 'Acquire::https::Proxy "http://proxy.example:3142";'
    debian_urls(tmp_path, {"sources.list.d/debian.sources": DEB822, "apt.conf.d/01proxy": proxy})
    monkeypatch.setenv("PAICTL_DEBIAN_MIRROR", " https://chosen.example/debian/ ")
    mirror = debian_mirror(security=False, apt_folder=tmp_path)
    assert mirror.url == "https://chosen.example/debian"
    assert mirror.proxy == "http://proxy.example:3142"
    assert str(mirror.keyring) == "/etc/apt/keyrings/own.gpg"


@pytest.mark.parametrize(
    "condarc",
    [
        "channel_alias: https://own.example/conda/",
        "channels: [defaults, 'https://own.example/conda/conda-forge/']",
        "channel_alias: https://no.example\ncustom_channels: {conda-forge: https://own.example/conda}",
        "mirrored_channels: {conda-forge: ['https://own.example/conda/conda-forge']}",
    ],
)
def test_condarc_names_the_conda_forge_mirror(tmp_path, monkeypatch, condarc):
    (tmp_path / ".condarc").write_text(condarc)
    assert conda_forge_mirror().url == "https://own.example/conda/conda-forge"
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", "https://u:secret@chosen.example/t/tk-123")
    assert str(conda_forge_mirror()) == "https://chosen.example/conda-forge"


@pytest.mark.parametrize("condarc", ["", "channels: [conda-forge]", "[", "- 1", "channels: 5"])
def test_any_other_condarc_leaves_the_public_channel(tmp_path, condarc):
    (tmp_path / ".condarc").write_text(condarc)
    assert conda_forge_mirror().url == "https://conda.anaconda.org/conda-forge"
