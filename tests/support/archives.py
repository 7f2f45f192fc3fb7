"""Backups of an imagined cluster: sound ones, and ones that paictl would never write."""

import json
import tarfile
from datetime import UTC, datetime

import zstandard

from pai_formats.backups.model import FIRST_MEMBER, LAST_MEMBER, Header, Member, Tally
from pai_formats.backups.reading import KEYS, MEMBERSHIP, PEERS, SNAPSHOT
from pai_formats.backups.streams import file_member, tar
from pai_formats.backups.writing import NewArchive
from pai_management.cluster.membership import Membership

HEADER = Header(
    created_at=datetime(2030, 1, 2, 3, 4, 5, tzinfo=UTC),
    cluster_id="pai",
    paictl_version="0.1.0",
    left_out=["the contents of files"],
)


def membership(number, **changes):
    usual = {
        "masters": ("203.0.113.1",),
        "address": f"203.0.113.{number}",
        "node_name": f"node-{number}",
        "kubernetes_version": "1.34.3",
        "bundle_source": "packages",
        "service_range": "10.254.0.0/16",
        "pod_range": "10.244.0.0/16",
        "pod_subnet": f"10.244.{number}.0/24",
        "pod_network": "vxlan",
        "etcd_data_path": "/var/lib/etcd",
    }
    return Membership(**usual | changes)


CONTROL_PLANE = {
    SNAPSHOT: b"snapshot",
    **{f"kubernetes/{key}": key.encode() for key in KEYS},
    MEMBERSHIP: membership(1).to_json().encode(),
    PEERS: "".join(f"203.0.113.{n} 10.244.{n}.0/24\n" for n in (1, 2, 3)).encode(),
}


def members_of(files):
    return [file_member(name, content) for name, content in files.items()]


def special(name, kind, **attributes):
    info = tarfile.TarInfo(name)
    for key, value in {"type": kind, **attributes}.items():
        setattr(info, key, value)
    return Member(info, iter(()))


def write_archive(path, files=(), public_keys=(), **header):
    sources = [tar(members_of(CONTROL_PLANE | dict(files)))]
    path.write_bytes(b"".join(NewArchive(HEADER.model_copy(update=header), sources, public_keys)))
    return path


def forge_archive(path, members, **header):
    """With checksums that fit, and no other check."""
    first, tally = json.dumps(HEADER.model_dump(mode="json") | header).encode(), Tally()

    def all_members():
        yield file_member(FIRST_MEMBER, first)
        yield from map(tally.counting, members)
        yield file_member(LAST_MEMBER, tally.contents(first).model_dump_json().encode())

    path.write_bytes(zstandard.compress(b"".join(tar(all_members()))))
    return path
