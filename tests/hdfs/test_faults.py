"""A real HDFS whose only data node has no room, and then is gone."""

import pytest

from pai_client import RefusedError, UnavailableError
from tests.support.hadoop import running_hdfs

pytestmark = pytest.mark.long


@pytest.fixture
def hdfs(tmp_path_factory):
    all_is_reserved = {"dfs.datanode.du.reserved": 2**50}
    with running_hdfs(tmp_path_factory.mktemp("full"), properties=all_is_reserved) as running:
        yield running


def test_full_disks_and_dead_data_nodes_are_named(hdfs, client, tmp_path):
    for size in (1, 50 * 2**20):
        (tmp_path / "file").write_bytes(bytes(size))
        with pytest.raises(RefusedError, match="/file does not fit: the disks of HDFS are full"):
            client.files.put(tmp_path / "file", "hdfs://~/file")
    assert client.files.ls("hdfs://~") == []
    hdfs.stop_data_node(0)
    with pytest.raises(UnavailableError, match="/file needs a data node of HDFS, and none answers"):
        client.files.write("hdfs://~/file", b"text")
