"""Throwaway pods for looking at the pod network from inside."""

import json

from pai_management.machine_paths import JOB_RUNTIME
from tests.support.admin import eventually

BUSYBOX = "/runtime/busybox"


def start_web_pod(admin, node, host_port=None):
    """A pod named after its node, serving the runtime folder on port 8080. Returns its address."""
    proxy = admin.get("-n", "kube-system", "daemonset", "kube-proxy")
    container = {
        "name": "web",
        "image": proxy["spec"]["template"]["spec"]["containers"][0]["image"],
        "command": [BUSYBOX, "httpd", "-f", "-p", "8080", "-h", "/runtime"],
        "ports": [{"containerPort": 8080, "hostPort": host_port}],
        "volumeMounts": [{"name": "runtime", "mountPath": "/runtime", "readOnly": True}],
    }
    pod = {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": node},
        "spec": {
            "nodeName": node,
            "containers": [container],
            "volumes": [{"name": "runtime", "hostPath": {"path": JOB_RUNTIME}}],
        },
    }
    admin.kubectl("apply", "-f", "-", stdin=json.dumps(pod))
    admin.kubectl("wait", "--for=condition=Ready", "--timeout=120s", f"pod/{node}")
    return eventually(lambda: pod_address(admin, node))


def pod_address(admin, pod):
    return admin.get("pod", pod)["status"].get("podIP")


def fetches(admin, pod, url):
    fetch = f"{BUSYBOX} timeout 4 {BUSYBOX} wget -q -O /dev/null {url} && echo fetched"
    return "fetched" in admin.kubectl("exec", pod, "--", BUSYBOX, "sh", "-c", fetch, check=False)
