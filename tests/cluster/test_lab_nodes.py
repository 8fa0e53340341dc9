import pytest

from lab import current
from lab.api import Api
from lab.common import wait_until

PODS = "/api/v1/namespaces/default/pods"
REACH_THE_SERVERS = """
import socket, ssl, sys, urllib.request
from mpi4py import MPI

account = "/var/run/secrets/kubernetes.io/serviceaccount/"
headers = {"Authorization": "Bearer " + open(account + "token").read()}
request = urllib.request.Request("https://kubernetes.default.svc/api", headers=headers)
print(urllib.request.urlopen(request, context=ssl.create_default_context(cafile=account + "ca.crt")).status)
print(socket.create_connection((sys.argv[1], int(sys.argv[2]))).recv(100)[5:8].decode())
print(MPI.COMM_WORLD.size)
"""


def output_of(image, *command):
    lab = current()
    if lab.mode != "real":
        pytest.skip("only the lab's real nodes hold its images")
    api = Api(lab.kubeconfig)
    container = {"name": "main", "image": image, "command": command}
    spec = {"restartPolicy": "Never", "nodeSelector": {"worker": "active"}, "containers": [container]}
    pod = api.request("POST", PODS, {"metadata": {"generateName": "lab-"}, "spec": spec})
    path = f"{PODS}/{pod['metadata']['name']}"
    try:
        wait_until(lambda: api.get(path)["status"]["phase"] in ("Succeeded", "Failed"), "the pod", 90)
        return api.open("GET", f"{path}/log").data
    finally:
        api.delete_now(path)


def test_a_pod_reaches_the_api_server_and_mysql():
    mysql = current().mysql
    command = ("python3", "-c", REACH_THE_SERVERS, mysql["hostname"], str(mysql["port"]))
    assert output_of("lab.invalid/mpi:1", *command).split() == [b"200", b"8.4", b"1"]


def test_the_small_image_has_a_shell_and_little_else():
    script = r"which bash sshd; touch /tmp/file && whoami; printf 'a\r\nb'"
    assert output_of("lab.invalid/busybox:1", "sh", "-c", script) == b"root\na\nb"
