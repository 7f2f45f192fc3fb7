"""A real HDFS whose only data node has no room, or is gone."""

import shutil

import pytest

from pai_client import RefusedError, UnavailableError
from tests.support.hadoop import running_hdfs

pytestmark = pytest.mark.long

MIB = 2**20


@pytest.fixture
def hdfs(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("faulty")
    reserved = shutil.disk_usage(folder).total - MIB if request.param == "full" else 0
    with running_hdfs(folder, properties={"dfs.datanode.du.reserved": reserved}) as running:
        yield running


@pytest.mark.parametrize("hdfs", ["full"], indirect=True)
def test_full_disks_are_named(hdfs, client, tmp_path):
    with pytest.raises(RefusedError, match="/file does not fit: the disks of HDFS are full"):
        client.files.write("hdfs://~/file", b"text")
    (tmp_path / "file").write_bytes(bytes(50 * MIB))
    with pytest.raises(RefusedError, match=r"/file needs 50.* the disks of HDFS are full"):
        client.files.put(tmp_path / "file", "hdfs://~/file")
    assert client.files.ls("hdfs://~") == []


@pytest.mark.parametrize("hdfs", ["empty"], indirect=True)
def test_a_dead_data_node_is_named(hdfs, client):
    client.files.write("hdfs://~/file", b"text")
    hdfs.stop_data_node(0)
    message = "/file needs a data node of HDFS, and none answers"
    with pytest.raises(UnavailableError, match=message):
        client.files.write("hdfs://~/file", b"text")
    with pytest.raises(UnavailableError, match=message):
        list(client.files.read("hdfs://~/file"))
