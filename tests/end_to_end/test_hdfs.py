"""HDFS as researchers and strangers meet it: a v1 job, the guarded ports, and the pages."""

import json
import subprocess
import sys

import httpx
import pytest
from playwright.sync_api import expect

from tests.end_to_end.test_isolation import probe
from tests.support.browser import chromium, sign_in
from tests.support.job_texts import PYTHON
from tests.support.lab import in_lab_network

pytestmark = [pytest.mark.lab, pytest.mark.long, pytest.mark.timeout(900)]

# As docs/hdfs.md has it.
TRAIN = """
import os
from http.client import HTTPConnection
from urllib.parse import quote, urlsplit

def webhdfs(method, address, op, body=None):
    url = os.environ["PAI_WEBHDFS_URI"] + "/webhdfs/v1" + quote(urlsplit(address).path)
    url += f"?op={op}&user.name={os.environ['HADOOP_USER_NAME']}"
    for content in (None, body):  # The name node redirects to a data node.
        server = HTTPConnection(urlsplit(url).netloc)
        server.request(method, "/" + url.split("/", 3)[3], content)
        answer = server.getresponse()
        url = answer.getheader("Location")
        assert answer.status < 400, answer.read()
    return answer.read()

numbers = webhdfs("GET", os.environ["PAI_DATA_DIR"] + "/numbers", "OPEN").split()
total = str(sum(map(int, numbers))).encode()
webhdfs("PUT", os.environ["PAI_OUTPUT_DIR"] + "/sum", "CREATE", total)
"""
CONNECTS = (
    "import socket, sys; sys.exit(socket.socket().connect_ex((sys.argv[1], int(sys.argv[2]))))"
)
REFUSED = 111


@pytest.fixture(scope="module", autouse=True)
def hadoop(admin):
    if not admin.config.services.hadoop.is_enabled:
        pytest.fail("The lab's generated configuration should turn Hadoop on.")


def test_a_v1_job_gets_its_code_data_and_output_but_not_yarn(researcher, lab, tmp_path):
    master, worker = (machine.address for machine in lab.machines[:2])
    files = researcher.client.files
    files.write("hdfs://~/project/code/train.py", TRAIN.encode())
    files.write("hdfs://~/project/data/numbers", b"19 23")
    allowed = {"name node": (master, 9000), "data node": (worker, 9866)}
    forbidden = {"YARN": (master, 8088), "its RPC": (master, 8032), "node": (worker, 8042)}
    _, _, program, targets = probe(allowed, forbidden)
    files.write("hdfs://~/project/code/probe.py", program.encode())
    command = f"python3 code/train.py && python3 code/probe.py '{targets}'"
    project = "$PAI_DEFAULT_FS_URI/user/$PAI_USER_NAME/project"
    job = {
        "jobName": "job",
        "image": PYTHON,
        "codeDir": f"{project}/code",
        "dataDir": f"{project}/data",
        "taskRoles": [{"name": "main", "memoryMB": 128, "command": command}],
    }
    researcher.client.submit(json.dumps(job))
    assert researcher.until("job", lambda now: now.has_ended, 400).succeeded, researcher.log()
    assert json.loads(researcher.log()) == [*allowed]
    assert b"".join(files.read(f"hdfs:///Output/{researcher.name}/job/sum")) == b"42"
    for folder in ("hdfs://~/project", f"hdfs:///Output/{researcher.name}/job"):
        files.remove(folder, recursive=True)


def test_the_ports_admit_the_dev_box_and_refuse_a_stranger(admin, lab):
    master, worker = (machine.address for machine in lab.machines[:2])
    ports = [(master, port) for port in (9000, 9870, 8032, 8088, 19888)]
    for address, port in [*ports, (worker, 9864), (worker, 9866), (worker, 8042)]:
        connect = [sys.executable, "-IS", "-c", CONNECTS, address, str(port)]
        assert subprocess.run(connect).returncode == 0, port
        assert subprocess.run(in_lab_network(*connect)).returncode == REFUSED, port
    gateway = in_lab_network(sys.executable, "-IS", "-c", CONNECTS, master, 80)
    assert subprocess.run(gateway).returncode == 0
    assert lab.host_address in admin.paictl("service", "status", "-n", "job-firewall").stdout


def test_the_pages_work_in_a_browser_after_a_login(admin, lab):
    master, worker = (machine.address for machine in lab.machines[:2])
    assert httpx.get(f"http://{master}/yarn/", trust_env=False).status_code == 401
    with chromium(master) as browser, browser.new_context() as context:
        page, missing = context.new_page(), []
        page.goto(f"http://{master}/yarn/")
        sign_in(page, "admin", admin.password)
        page.wait_for_url(f"http://{master}:9287/yarn/cluster")
        page.on("response", lambda got: got.status >= 400 and missing.append(got.url))
        page.get_by_role("link", name="Nodes", exact=True).click()
        page.get_by_role("link", name=f"{worker}:8042").click()
        expect(page.locator("body")).to_contain_text("NodeManager information")
        page.goto(f"http://{master}/jobhistory/")
        expect(page.locator("body")).to_contain_text("Retired Jobs")
        page.goto(f"http://{master}/webhdfs/")
        expect(page.locator("body")).to_contain_text("Safemode is off")
        page.goto(f"http://{master}/webhdfs/explorer.html")
        expect(page.get_by_role("cell", name="Output")).to_be_visible()
        assert missing == []
