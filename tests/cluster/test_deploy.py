"""The image and the chart, installed with helm. `python -m lab.product_image` builds the image."""

import json
import os
import subprocess
from pathlib import Path

import pytest
import yaml

from lab import lifecycle, product_image
from tests.real_pods import BUSYBOX, example

DEPLOY = Path(__file__).parents[2] / "deploy"
EXAMPLE = ("jobmanager", DEPLOY / "chart", "--namespace=jobmanager", "-f", DEPLOY / "values.example.yaml")


def call(*command, check=True):
    done = subprocess.run(command, capture_output=True, text=True, timeout=280)
    assert not (check and done.returncode), done.stdout + done.stderr
    return done


def rendered(*settings):
    output = call("helm", "template", *EXAMPLE, *(f"--set={each}" for each in settings)).stdout
    return by_name(output)


def by_name(text):
    return {(each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(text) if each}


class Release:
    """The daemons have a namespace of their own, beside that of the site's jobs."""

    def __init__(self, site):
        self.site, self.namespace = site, f"{site.name}-system"
        self.values = site.directory / "values.yaml"
        mysql = {**site.lab.mysql, "caFile": "/etc/jobmanager/secret/ca.crt"}
        self.kubectl("create", "namespace", self.namespace)
        secrets = f"--from-literal=password={mysql.pop('password')}", f"--from-file=ca.crt={site.lab.ca_file}"
        self.kubectl("create", "secret", "generic", "jobmanager", *secrets)
        # Jobs mount a claim, so that the daemon must check users' directories for links, and not as root.
        volume = {"hostPath": {"path": str(site.storage)}}
        self._claim(volume)
        site.configure({"pods": {"storageClaim": "share"}})
        config = site.settings | {"mysql": mysql, "storage-mount-path": "/share"}
        values = {"image": product_image.TAG, "config": config, "storage": volume}
        self.values.write_text(yaml.safe_dump(values | {"nodeSelector": {"worker": "active"}}))

    def _claim(self, source):
        site, size, access = self.site, {"storage": "1Gi"}, {"accessModes": ["ReadWriteMany"]}
        volume = {"metadata": {"name": site.name}, "spec": access | source | {"capacity": size}}
        site.api.request("POST", "/api/v1/persistentvolumes", volume)
        spec = access | {"volumeName": site.name, "resources": {"requests": size}}
        path = f"/api/v1/namespaces/{site.namespace}/persistentvolumeclaims"
        site.api.request("POST", path, {"metadata": {"name": "share"}, "spec": spec})

    def kubectl(self, *arguments, **options):
        return call("kubectl", f"--namespace={self.namespace}", *arguments, **options).stdout

    def upgrade(self, *arguments):
        where = "jobmanager", DEPLOY / "chart", f"--namespace={self.namespace}", f"--values={self.values}"
        return call("helm", "upgrade", "--install", *where, "--timeout=200s", *arguments, check=False)

    def roll_out(self, *arguments):
        done = self.upgrade(*arguments)
        assert done.returncode == 0, done.stderr
        self.kubectl("rollout", "status", "deployment/jobmanager", "--timeout=200s")

    def daemons(self):
        pods = json.loads(self.kubectl("get", "pods", "-l", "app.kubernetes.io/name", "-o=json"))["items"]
        return {pod["metadata"]["name"]: pod for pod in pods if "deletionTimestamp" not in pod["metadata"]}

    def may(self, *request):
        account = f"--as=system:serviceaccount:{self.namespace}:jobmanager"
        return self.kubectl("auth", "can-i", *request, account, check=False).strip() == "yes"

    def remove(self):
        call("helm", "uninstall", "jobmanager", f"--namespace={self.namespace}", check=False)
        self.kubectl("delete", "namespace", self.namespace, "--wait=false")
        self.kubectl("delete", "persistentvolume", self.site.name, "--wait=false")


@pytest.fixture(scope="module")
def release(new_site):
    site = new_site()
    if not product_image.ARCHIVE.exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("run `python -m lab.product_image` first")
    lifecycle.load_images(site.lab, [product_image.ARCHIVE])
    (site.storage / "jobfiles").mkdir()
    os.chown(site.storage / "jobfiles", 10001, 10001)
    # As before an upgrade, a step is missing.
    site.sql("DROP TABLE job_logs")
    site.sql("DELETE FROM manager_migrations")
    release = Release(site)
    try:
        release.roll_out()
        yield release
    finally:
        release.remove()


@pytest.fixture
def daemons_log(release):
    """For pytest to show after a failure."""
    yield
    print(release.kubectl("logs", "-l", "app.kubernetes.io/name", "--tail=100", check=False))


def test_the_image_is_small(release):
    assert product_image.ARCHIVE.stat().st_size < 250e6


def test_two_daemons_run_with_few_rights(release):
    assert len({pod["spec"]["nodeName"] for pod in release.daemons().values()}) == 2
    script = "id -u; touch /tmp/x 2>&1; jobmanager check"
    report = release.kubectl("exec", "deploy/jobmanager", "--", "sh", "-c", script)
    assert report.startswith("10001\n") and "Read-only file system" in report
    assert "this account has all that the daemon needs" in report
    assert not release.may("get", "secrets") and not release.may("create", "namespaces")


def test_an_upgrade_disturbs_no_job(release, daemons_log, tmp_path):
    site = release.site
    wait = "until [ -e /job/go ]; do sleep 0.2; done"
    jobs = [
        site.submit(cmd=f"echo before; {wait}; echo after"),
        # Its sshd comes from our image.
        site.submit(
            jobtrainingtype="PSDistJob", image=BUSYBOX, numpsworker=1, cmd=f"{wait}; ssh worker-0 echo by-ssh"
        ),
        site.submit(**example("inference") | {"gpusPerReplica": 0, "resourcegpu": 1}),
    ]
    site.add_endpoint(jobs[0], "ssh")
    for job in jobs:
        site.wait(job, "running", seconds=120)
    site.until(lambda: [each["status"] for each in site.endpoints(jobs[0]).values()] == ["running"])
    site.until(lambda: len(site.pods()) == 5)
    pods, daemons = {pod["metadata"]["uid"] for pod in site.pods()}, release.daemons().keys()

    template = tmp_path / "override"
    template.write_text('{% extends "base.yaml.j2" %}{% block labels %}edition: second{% endblock %}')
    release.roll_out(rf"--set-file=templates.regular\.yaml\.j2={template}")
    assert not daemons & release.daemons().keys()
    site.wait(new := site.submit(cmd="sleep 1000"), "running")
    assert site.pod(new)["metadata"]["labels"]["edition"] == "second"
    assert pods < {pod["metadata"]["uid"] for pod in site.pods()}

    for job in jobs[:2]:
        (site.storage / f"work/alice/jobs/{job}/go").touch()
    rows = [site.wait(job, "finished") for job in jobs[:2]] + [site.wait(jobs[2], "running")]
    assert [(row["attempt"], row["retries"]) for row in rows] == [(1, 0)] * 3
    assert "before\nafter" in site.job_log(jobs[0]) and "by-ssh" in site.job_log(jobs[1])
    assert (site.storage / rows[0]["jobDescriptionPath"]).exists()
    assert "jobmanager-" in call("kubectl", "-n", site.namespace, "get", "events", "-o=name").stdout
    for name in release.daemons():
        assert " ERROR " not in release.kubectl("logs", name)


@pytest.mark.parametrize(
    ("setting", "complaint"),
    [
        ("config.job-manager.admitJob=false", "job-manager.admitJob is not known"),
        ("config.mysql.caFile=/etc/ssl/certs/ca-certificates.crt", "CERTIFICATE_VERIFY_FAILED"),
    ],
)
def test_a_bad_upgrade_stops_before_it_reaches_the_daemons(release, setting, complaint):
    before = release.kubectl("get", "configmap", "jobmanager", "-o=jsonpath={.data}")
    assert release.upgrade(f"--set={setting}").returncode
    assert complaint in release.kubectl("logs", "job/jobmanager-migrate")
    assert release.kubectl("get", "configmap", "jobmanager", "-o=jsonpath={.data}") == before


@pytest.mark.parametrize(
    ("setting", "named"),
    [
        ("replica=3", "replica"),
        ("replicas=many", "replicas"),
        ("image=", "image"),
        ("config.mysql.password=x", "config.mysql.password"),
        ("config.cluster_nfs=null,config.job-manager.pods.storageClaim=share", "storage: must be set"),
    ],
)
def test_a_bad_value_is_named(setting, named):
    done = call("helm", "template", *EXAMPLE, f"--set={setting}", check=False)
    assert done.returncode and named in done.stderr


@pytest.mark.parametrize("setting", ["config.job-manager.userNamespaces.enabled", "keepClusterWideRights"])
def test_cluster_wide_rights_come_only_when_asked_for(setting):
    def resources(objects):
        return {
            name
            for rule in objects["ClusterRole", "jobmanager-jobmanager"]["rules"]
            for name in rule["resources"]
        }

    assert resources(rendered()) == {"nodes", "pods"}
    objects = rendered(f"{setting}=true")
    assert resources(objects) > {"namespaces", "rolebindings", "secrets"}
    assert ("ClusterRole", "jobmanager-user") in objects


def test_the_cluster_wide_rights_are_enough_for_users_namespaces(own_site):
    site = own_site(nodes=1)
    own = {"enabled": True, "prefix": f"{site.name}-", "clusterRole": "view", "resourceQuota": {"pods": "9"}}
    site.configure({"userNamespaces": own})
    settings = f"--set-json=config.job-manager.userNamespaces={json.dumps(own)}"
    rights, kubeconfig = site.directory / "rights.yaml", site.directory / "kubeconfig"
    only_rights = f"--namespace={site.name}", "--show-only=templates/rbac.yaml"
    rights.write_text(call("helm", "template", *EXAMPLE, settings, *only_rights).stdout)
    call("kubectl", "apply", "-f", rights)
    try:
        access = yaml.safe_load(call("kubectl", "config", "view", "--minify", "--flatten").stdout)
        token = call("kubectl", "-n", site.name, "create", "token", "jobmanager").stdout.strip()
        access["users"][0]["user"] = {"token": token}
        kubeconfig.write_text(yaml.safe_dump(access))
        site.start(env={"KUBECONFIG": str(kubeconfig)})
        namespace = json.loads(site.wait(job := site.submit(), "running")["managerState"])["namespace"]
        assert namespace.startswith(f"{site.name}-")
        site.set_status(job, "killing")
        site.wait(job, "killed")
        site.until(lambda: not site.api.get(f"/api/v1/namespaces/{namespace}/pods")["items"])
        site.api.request("DELETE", f"/api/v1/namespaces/{namespace}")
        assert "forbidden" not in site.log
    finally:
        call("kubectl", "delete", "-f", rights)


def test_the_monitoring_objects_hold_the_shipped_files():
    objects = rendered("monitoring.prometheusOperator=true", "monitoring.grafanaSidecar=true")
    rules, dashboard = (
        (DEPLOY / "chart/monitoring" / name).read_text() for name in ("alerts.yaml", "dashboard.json")
    )
    assert objects["PrometheusRule", "jobmanager"]["spec"] == yaml.safe_load(rules)
    assert json.loads(objects["ConfigMap", "jobmanager-dashboard"]["data"]["jobmanager.json"]) == json.loads(
        dashboard
    )


def test_the_plain_manifests_are_the_charts():
    assert by_name((DEPLOY / "manifests.yaml").read_text()) == rendered(), "run deploy/render.sh"
