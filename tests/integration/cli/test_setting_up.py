"""`vc set`, `user add` and `check`."""

import pytest
import yaml

import lab
from jobmanager.cli.refusals import report_refusals
from jobmanager.model.resources import Resources
from jobmanager.model.vc import parse_vc
from lab.api import Api
from lab.common import wait_until
from lab.simulated import SimulatedNodes
from tests.harness import Site
from tests.integration.cli.terminal import ALICE, Terminal


def findings(site, code):
    return {finding["subject"]: finding for finding in site.json("check", code=code)}


def test_an_empty_server_names_the_command_to_run(tmp_path):
    site = Terminal(Site(tmp_path, nodes=0))
    assert "jobmanager db migrate" in site.run("list", code=1).stderr
    assert "jobmanager db migrate" in findings(site, 1)["schema"]["remedy"]


def test_vc_set_changes_only_what_is_given(site):
    site.run("vc", "set", "big", "--gpus", "a100=16", "--cpu", "a100=43.2", "--memory", "a100=1Gi")
    site.run("vc", "set", "BIG", "--gpus", "v100=4", "--user-quota", 2, "--policy", "fifo")
    site.run("vc", "set", "big", "--user-quota", "none", "--gpu-type", "a100=A100")
    [row] = site.sql("SELECT * FROM vc WHERE vcName = 'big'")
    vc = parse_vc(row)
    assert vc.quota == {"a100": Resources(16, 43200, 2**30), "v100": Resources(4)}
    assert (vc.user_quota, vc.fifo, vc.gpu_types) == (None, True, {"a100": "A100"})


@pytest.mark.parametrize("option", ["--gpus=-1", "--gpus=1.5", "--memory=lots", "--cpu=", "--policy=a=RF"])
def test_vc_set_refuses_a_bad_value(site, option):
    assert option.partition("=")[0] in site.run("vc", "set", "team", option, code=2).stderr


def test_user_add_takes_a_public_key_and_refuses_a_private_one(site, tmp_path):
    public = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEB a@b"
    (tmp_path / "key").write_text("-----BEGIN OPENSSH PRIVATE KEY-----\n")
    assert "public keys" in site.run("user", "add", ALICE, "--public-key", tmp_path / "key", code=1).stderr
    (tmp_path / "key").write_bytes(f"{public}\r\n".encode("utf-8-sig"))
    site.run("user", "add", ALICE, "--public-key", tmp_path / "key")
    [row] = site.sql("SELECT * FROM identity")
    assert (row["uid"], row["gid"], row["groups"], row["public_key"]) == (20001, 20001, "[]", public)
    assert "share files" in site.run("user", "add", "alice@example.org", "--uid", 5).stderr
    assert "no usable account" in site.run("user", "add", "../x", "--uid", 6, code=1).stderr
    assert "cannot hold" in site.run("vc", "set", "\U0001f600", code=1).stderr


def test_the_config_that_check_prints_allows_the_refused_jobs(site):
    site.configure(permissions={"*": {"privileged": True, "hostPaths": ["/a"], "claims": ["c"]}})
    site.submit("j", isPrivileged=True, volumes="/a/b(hostpath):/b,c(pvc):/c")
    site.configure(permissions={"*": {"claims": ["c"]}})
    lines = report_refusals(site.installed.config)
    assert lines[:2] == ["1 of the newest 1 jobs would be refused:", "  VC team lacks privileged: j"]
    site.configure(**yaml.safe_load("\n".join(lines[lines.index("job-manager:") :]))["job-manager"])
    assert report_refusals(site.installed.config) == []


def test_check_passes_once_there_is_a_node_and_finds_each_fault(site):
    assert findings(site, 1)["nodes"]["status"] == "failed"
    with SimulatedNodes(lab.current().kubeconfig, 1, gpus=8, labels={"pool": site.name}):
        wait_until(lambda: "with 8 GPUs" in site.process("check").stdout, "the node", 30)
        assert {each["status"] for each in site.json("check")} == {"ok"}
        site.configure(namespace=f"{site.name}-absent")
        assert "must exist" in findings(site, 1)["pods"]["remedy"]
        site.configure(templates={"blocks": {"labels": "{{ nothing }}"}})
        assert "nothing" in findings(site, 1)["templates"]["message"]
        site.configure(templates={"blocks": {"container": "colour: red"}})
        assert "colour" in findings(site, 1)["pods"]["message"]


def test_check_names_the_rights_that_an_account_lacks(site, tmp_path, monkeypatch):
    account = f"/api/v1/namespaces/{site.name}/serviceaccounts/default"
    token = Api(lab.current().kubeconfig).request("POST", f"{account}/token", {"spec": {}})["status"]["token"]
    kubeconfig = yaml.safe_load(lab.current().kubeconfig.read_text())
    kubeconfig["users"][0]["user"] = {"token": token}
    (tmp_path / "kubeconfig").write_text(yaml.safe_dump(kubeconfig))
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "kubeconfig"))
    assert "list, watch nodes in the whole cluster" in findings(site, 1)["rights"]["message"]
    site.submit("j")
    assert site.json("show", "j")["pods"] is None
