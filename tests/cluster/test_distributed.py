"""Gangs of real pods."""

import json
import subprocess
import sys
from contextlib import ExitStack
from functools import partial

import pytest

from jobmanager.lifecycle.endpoints import PORTS
from jobmanager.model.names import digest, peers_name
from lab import network
from tests.real_pods import BUSYBOX, WITH_SSH_IMAGE, directory, example, output, started

GANG = {"jobtrainingtype": "PSDistJob", "numpsworker": 2}


@pytest.fixture(scope="module")
def site(new_site):
    return started(new_site)


def test_mpi_all_reduce_across_two_nodes(site):
    # Workers of three GPUs cannot share a node of four.
    job = site.submit(**example("mpi") | {"resourcegpu": 3})
    site.wait(job, "finished")
    assert "6 ranks on 2 hosts: sum 21" in output(site, job)
    assert (directory(site, job) / "hostfile").read_text() == "worker-0 slots=3\nworker-1 slots=3\n"


def test_ssh_in_an_image_without_it_and_between_jobs(own_site):
    site = started(own_site, WITH_SSH_IMAGE)
    own_config = site.storage / "work/alice/.ssh/config"
    own_config.parent.mkdir(parents=True, exist_ok=True)
    own_config.write_text("Host worker-0\n  HostName 127.0.0.1\n")
    command = r"""ssh worker-0 ssh worker-1 'echo \$POD_NAME \$USER \$COLOUR \$DLTS_SD_ps0_SSH_PORT'
    sleep 1000"""
    jobs = [site.submit(**GANG, image=BUSYBOX, envs={"COLOUR": "red"}, cmd=command) for _ in range(2)]
    for job in jobs:
        assert site.until(partial(output, site, job)) == f"{job}-worker1 alice red 22\n"
    assert own_config.read_text() == "Host worker-0\n  HostName 127.0.0.1\n"

    address = site.pod(f"{jobs[0]}-worker0")["status"]["podIP"]
    login = f"ssh -o BatchMode=yes -o StrictHostKeyChecking=no -i ~/.ssh/peer-key alice@{address} true"
    other = site.submit(user="bob@example.com", image=BUSYBOX, cmd=login)
    site.wait(other, "failed")
    assert "Permission denied" in output(site, other, user="bob")


def test_launch_styles(site):
    arguments = site.submit(**GANG, launchStyle="arguments", cmd="echo\n")
    torch = site.submit(
        **GANG,
        launchStyle="torchrun",
        cmd="echo $MASTER_ADDR $PET_MASTER_PORT $WORLD_SIZE $RANK $PET_NODE_RANK",
    )
    flow = site.submit(
        **GANG,
        launchStyle="tensorflow",
        numps=1,
        cmd='echo "$TF_CONFIG"; [ $DLTS_ROLE_NAME = chief ] || sleep 1000',
    )
    for job in (arguments, torch, flow):
        site.wait(job, "finished")

    servers, workers, *rest = output(site, arguments, "worker1").split()
    assert (servers.count(":2222"), workers.count(":2222")) == (1, 2)
    assert servers.startswith("--ps_hosts=") and workers.startswith("--worker_hosts=")
    assert rest == ["--job_name=worker", "--task_index=1"]
    assert [output(site, torch, f"worker{n}") for n in (0, 1)] == [
        "worker-0 29500 2 0 0\n",
        "worker-0 29500 2 1 1\n",
    ]
    config = json.loads(output(site, flow))
    assert config["task"] == {"type": "chief", "index": 0}
    assert {role: len(hosts) for role, hosts in config["cluster"].items()} == {
        "chief": 1,
        "ps": 1,
        "worker": 2,
    }


def test_a_failed_worker_ends_the_job_and_is_named(site):
    job = site.submit(
        **GANG, launchStyle="torchrun", cmd="[ $RANK = 0 ] && sleep 1000; echo bad batch; exit 7"
    )
    error = site.wait(job, "failed")["errorMsg"]
    assert f"{job}-worker1 exited with code 7" in error and "bad batch" in error


def test_ssh_style_without_any_sshd_says_so(site):
    job = site.submit(**GANG, image=BUSYBOX)
    site.until(lambda: "has no sshd" in (site.row(job)["errorMsg"] or "") + site.detail(job))


def late_worker(seconds):
    late = f'[ "$DLTS_ROLE_IDX" != 1 ] || sleep {seconds}'
    return {"templates": {"blocks": {"variables": "{{ super() }}\n" + late}}}


def test_no_command_starts_before_a_late_pod_answers(own_site):
    site = started(own_site, late_worker(4))
    job = site.submit(**GANG, cmd="ssh worker-1 'echo $DLTS_SD_worker0_SSH_PORT'")
    site.wait(job, "finished")
    assert output(site, job).endswith("22\n")


def test_a_pod_that_never_answers_is_named(own_site):
    site = started(own_site, late_worker(1000) | {"recovery": {"startTimeoutSeconds": 24, "maxFailures": 1}})
    job = site.submit(**GANG, cmd="echo started")
    site.until(lambda: "peer-unreachable: after 16 s, no answer over ssh from worker-1" in output(site, job))
    assert "started" not in output(site, job)


def test_host_networking_gets_round_a_taken_port(own_site):
    site = started(own_site, {"permissions": {"*": {"hostNetwork": True}}})
    job = site.submit(
        **GANG,
        hostNetwork=True,
        columns={"jobStatus": "paused"},
        cmd="""echo attempt $DLTS_ATTEMPT
        for n in 0 1; do ssh worker-$n 'echo $POD_NAME $DLTS_SD_SELF_SSH_PORT'; done""",
    )
    first_port = PORTS[int(digest(f"{job}/1"), 16) % len(PORTS)]
    listen = f"import socket; s = socket.create_server(('', {first_port})); print(flush=True); open(0).read()"
    with ExitStack() as stack:
        for number in (1, 2):
            command = ["nsenter", f"--net={network.node_namespace(number)}", sys.executable, "-c", listen]
            squatter = stack.enter_context(
                subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            )
            squatter.stdout.readline()
        site.set_status(job, "unapproved")
        site.wait(job, "finished")
    assert f"port-taken: port {first_port} is in use" in output(site, job)
    attempt, *workers = (line.split() for line in output(site, job).splitlines()[-3:])
    assert attempt == ["attempt", "2"]
    assert [name for name, _ in workers] == [f"{job}-worker0", f"{job}-worker1"]
    assert len({int(port) for _, port in workers} & set(PORTS)) == 2


def test_shell_blocks_gate_the_command_and_pods_follow_a_new_list_of_peers(own_site):
    blocks = {"prelude": "login sh -c 'sleep 1; echo served >/tmp/up' &", "check": "test -s /tmp/up"}
    site = started(own_site, {"templates": {"blocks": blocks}})
    job = site.submit(
        **GANG,
        cmd="""cat /tmp/up
        until grep -q worker-2 /job/hostfile; do sleep 0.2; done
        getent hosts worker-2; ssh -TG worker-2 | grep ^hostname""",
    )
    site.wait(job, "running")
    path = site.path("configmaps", peers_name(job, 1))
    peers = site.api.get(path)["data"]["peers"] + "worker 2 worker-2 127.0.0.9 22\n"
    site.api.request("PATCH", path, {"data": {"peers": peers}})
    site.api.request("PATCH", site.path("pods", f"{job}-ps0"), {"metadata": {"annotations": {"nudge": "1"}}})
    # Unprompted, a kubelet takes a minute.
    site.wait(job, "finished", seconds=40)
    assert output(site, job).split() == ["served", "127.0.0.9", "worker-2", "hostname", "127.0.0.9"]
