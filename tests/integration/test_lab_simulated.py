import secrets
from datetime import UTC, datetime

import pymysql
import pytest

from lab import current
from lab.api import Api, ApiError
from lab.common import wait_until
from lab.simulated import SimulatedNodes


class Pool:
    """One simulated node and one pod for it."""

    def __init__(self, name, nodes):
        self.api = Api(current().kubeconfig)
        self.name = name
        self.nodes = nodes
        self.pod = ("default", name)
        self.path = f"/api/v1/namespaces/default/pods/{name}"

    def create(self, **spec):
        spec |= {"nodeSelector": {"pool": self.name}, "containers": [{"name": "main", "image": "none"}]}
        metadata = {"name": self.name, "finalizers": ["lab.invalid/test"]}
        self.api.request("POST", "/api/v1/namespaces/default/pods", {"metadata": metadata, "spec": spec})
        self.wait(lambda pod: "nodeName" in pod["spec"])

    def wait(self, condition):
        wait_until(lambda: condition(self.api.get(self.path)), "the pod", 30)
        return self.api.get(self.path)

    def reach(self, phase):
        return self.wait(lambda pod: pod["status"]["phase"] == phase)["status"]

    def ending(self, phase):
        return self.reach(phase)["containerStatuses"][0]["state"]["terminated"]

    def log(self, query="", **options):
        return self.api.open("GET", f"{self.path}/log?{query}", **options)


@pytest.fixture
def pool():
    name = f"lab-{secrets.token_hex(4)}"
    with SimulatedNodes(current().kubeconfig, 1, labels={"pool": name}) as nodes:
        pool = Pool(name, nodes)
        yield pool
        pool.api.request("PATCH", pool.path, {"metadata": {"finalizers": None}})
    assert not pool.api.answers(pool.path)


def test_a_pod_runs_prints_and_finishes(pool):
    pool.create()
    assert pool.reach("Running")["podIP"]
    pool.nodes.print(*pool.pod, b"one\ntwo\n")
    assert pool.log("tailLines=1").data == b"two\n"
    assert pool.log("sinceTime=2200-01-01T00:00:00Z").data == b""
    follower = pool.log("follow=true", preload_content=False)
    pool.nodes.print(*pool.pod, b"\xff")
    pool.nodes.finish(*pool.pod, 137, reason="OOMKilled")
    assert follower.read() == b"one\ntwo\n\xff"
    assert pool.ending("Failed").items() >= {"exitCode": 137, "reason": "OOMKilled"}.items()


@pytest.mark.parametrize(("delay", "grace", "exit_code"), [(0, 30, 143), (60, 1, 137)])
def test_deletion_ends_the_containers_and_is_confirmed(pool, delay, grace, exit_code):
    pool.create(terminationGracePeriodSeconds=grace)
    pool.reach("Running")
    pool.nodes.set_stop_delay(*pool.pod, delay)
    pool.api.request("DELETE", pool.path)
    assert pool.ending("Failed")["exitCode"] == exit_code
    pool.wait(lambda pod: pod["metadata"]["deletionGracePeriodSeconds"] == 0)


def test_a_held_pod_has_no_log_until_released(pool):
    pool.nodes.hold = True
    pool.create()
    pool.nodes.print(*pool.pod, b"late\n")
    with pytest.raises(ApiError, match="waiting to start") as refusal:
        pool.log()
    assert refusal.value.status == 400
    pool.nodes.release(*pool.pod)
    assert pool.log().data == b"late\n"


def test_a_dead_node_confirms_nothing_until_it_is_back(pool):
    (node,) = pool.nodes.names
    pool.create()
    pool.reach("Running")
    pool.nodes.set_ready(node, False, since=datetime(2020, 1, 1, tzinfo=UTC))
    condition = pool.api.get(f"/api/v1/nodes/{node}")["status"]["conditions"][0]
    assert (condition["status"], condition["lastTransitionTime"]) == ("Unknown", "2020-01-01T00:00:00Z")
    pool.api.request("DELETE", pool.path)
    with pytest.raises(ApiError, match="does not answer"):
        pool.log()
    assert pool.api.get(pool.path)["status"]["phase"] == "Running"
    pool.nodes.set_ready(node, True)
    assert pool.ending("Failed")["exitCode"] == 143


def test_mysql_proves_its_address_and_wants_its_password():
    lab = current()
    server = {"host": lab.mysql["hostname"], "port": lab.mysql["port"], "user": lab.mysql["username"]}
    tls = {"ssl_ca": str(lab.ca_file), "ssl_verify_cert": True, "ssl_verify_identity": True}
    with pymysql.connect(**server, **tls, password=lab.mysql["password"]) as connection:
        assert connection.get_server_info().startswith("8.4.")
    with pytest.raises(pymysql.OperationalError, match="Access denied"):
        pymysql.connect(**server)
