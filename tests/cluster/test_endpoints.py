"""Real clients reach real servers through the ports that the row names."""

import subprocess
from functools import partial

import pytest
import urllib3

from tests.frameworks import install
from tests.real_pods import ALICE, BUSYBOX, WITH_SSH_IMAGE, address_of, directory, example, started
from tests.steps import kill

ALLOWED = {"permissions": {"*": {"hostNetwork": True, "hostPaths": [str(install.ROOT)]}}}


@pytest.fixture(scope="module")
def site(new_site):
    return started(new_site)


def entry(site, job, kind):
    return site.endpoints(job).get(f"e-{job}-{kind}", {})


def address(site, job, kind):
    """As the portal makes its link."""
    site.until(lambda: entry(site, job, kind).get("status") == "running")
    found = entry(site, job, kind)
    port = found["endpointDescription"]["spec"]["ports"][0]["port" if found["hostNetwork"] else "nodePort"]
    return address_of(site, found["nodeName"]), port


def new_key(path):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)
    return path.with_suffix(".pub").read_text()


def ssh(key, host, port, command):
    options = [
        "BatchMode=yes",
        "StrictHostKeyChecking=no",
        "UserKnownHostsFile=/dev/null",
        "IdentitiesOnly=yes",
    ]
    client = ["ssh", "-F", "/dev/null", "-i", key, "-p", str(port), *(f"-o{option}" for option in options)]
    return subprocess.run([*client, f"alice@{host}", command], capture_output=True, text=True, check=False)


def get(host, port, path):
    # The nodes learn of a new Service a moment after the API server.
    return urllib3.request("GET", f"http://{host}:{port}{path}", retries=urllib3.Retry(6, backoff_factor=0.2))


@pytest.mark.parametrize("params", [{}, {"image": BUSYBOX, "hostNetwork": True}], ids=["own", "brought"])
def test_ssh_takes_the_listed_keys_only(own_site, tmp_path, params):
    site = started(own_site, ALLOWED | WITH_SSH_IMAGE)
    new_key(tmp_path / "stranger")
    job = site.submit(**example("notebook") | params, ssh_public_keys=[new_key(tmp_path / "friend")])
    site.add_endpoint(job, "ssh")
    host, port = address(site, job, "ssh")
    answer = site.until(lambda: ssh(tmp_path / "friend", host, port, "echo $(id -un) $DLTS_JOB_ID").stdout)
    assert answer == f"alice {job}\n"
    assert "Permission denied (publickey)" in ssh(tmp_path / "stranger", host, port, "true").stderr


def test_jupyter_wants_its_token_and_a_missing_program_holds_nothing_up(own_site):
    site = started(own_site, ALLOWED)
    job = site.submit(**example("notebook"), **install.job_params("jupyter"))
    for kind in ("theia", "ipython", "tensorboard"):
        site.add_endpoint(job, kind)
    host, port = address(site, job, "ipython")
    token = directory(site, job) / "jupyter-token"
    assert (token.stat().st_uid, token.stat().st_mode & 0o777) == (ALICE, 0o600)
    assert get(host, port, "/api/contents").status == 403
    assert get(host, port, f"/api/contents?token={token.read_text().strip()}").status == 200
    assert get(*address(site, job, "tensorboard"), "/data/logdir").json()["logdir"].endswith(f"{job}/logs")
    assert entry(site, job, "theia")["status"] == "pending"
    site.until(lambda: "theia is not in the image" in entry(site, job, "theia")["message"])


def test_a_custom_port_runs_once_it_listens_and_survives_a_pause(site):
    job = site.submit(
        image=BUSYBOX,
        interactivePort="8888,9999",
        cmd="""echo $DLTS_ATTEMPT >/job/index.html; httpd -p 127.0.0.1:9999
        until [ -e /job/go ]; do sleep 0.2; done; httpd -f -p 8888 -h /job""",
    )
    site.until(lambda: "nothing listens" in entry(site, job, "port-8888").get("message", ""))
    site.until(lambda: "loopback" in entry(site, job, "port-9999").get("message", ""))
    (directory(site, job) / "go").touch()
    host, port = address(site, job, "port-8888")
    assert get(host, port, "/").data == b"1\n"

    site.set_status(job, "pausing")
    site.wait(job, "paused")
    site.set_status(job, "unapproved")
    host, same_port = address(site, job, "port-8888")
    assert (same_port, get(host, port, "/").data) == (port, b"2\n")

    site.set_status(job, "killing")
    site.wait(job, "killed")
    assert entry(site, job, "port-8888")["status"] == "stopped"
    site.until(lambda: not site.objects(job, ["services"]))


def test_long_like_ids_get_their_own_peers_and_endpoints(site, tmp_path):
    gang = {"jobtrainingtype": "PSDistJob", "numpsworker": 11, "ssh_public_keys": [new_key(tmp_path / "key")]}
    command = "ssh worker-10 'echo peer of $DLTS_JOB_ID'; sleep 600"
    jobs = [site.submit("1" + "x" * 48 + last, cmd=command, **gang) for last in "ab"]
    wanted = {
        (job, pod): site.add_endpoint(job, "ssh", pod)
        for job in jobs
        for pod in (f"{job}-worker{index}" for index in range(11))
    }
    for job in jobs:
        site.until(lambda job=job: f"peer of {job}\n" in site.job_log(job), "the command", 240)
        site.until(lambda job=job: {each["status"] for each in site.endpoints(job).values()} == {"running"})
    for (job, pod), name in wanted.items():
        if pod.endswith("0"):
            found = site.endpoints(job)[name]
            port = found["endpointDescription"]["spec"]["ports"][0]["nodePort"]
            login = partial(
                ssh, tmp_path / "key", address_of(site, found["nodeName"]), port, "echo $POD_NAME"
            )
            assert site.until(lambda login=login: login().stdout) == f"{pod}\n"
    assert "exec in pod" not in site.log
    assert "probe failed" not in site.log
    kill(site, *jobs)
