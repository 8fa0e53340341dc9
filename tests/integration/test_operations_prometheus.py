"""The dashboard, the alerts and the watch on idle GPUs, with a real Prometheus. The GPUs' use is made up."""

import json
import re
import subprocess
from pathlib import Path

import pytest
import urllib3
import yaml
from prometheus_client import CollectorRegistry, Gauge, start_http_server

from lab.common import LOOPBACK, free_port, program

ROOT = Path(__file__).parents[2]
MONITORING = ROOT / "deploy/chart/monitoring"


@pytest.fixture(scope="module")
def site(new_site, tmp_path_factory):
    home, registry, address = (
        tmp_path_factory.mktemp("prom"),
        CollectorRegistry(),
        f"{LOOPBACK}:{free_port()}",
    )
    idle_gpus = {
        "prometheusUrl": f"http://{address}",
        "everySeconds": 1,
        "vcs": {"Platform": {"warnAfterMinutes": 0.01, "pauseAfterMinutes": 0.02}},
    }
    exporter, _ = start_http_server(0, LOOPBACK, registry)
    site = new_site(nodes=3, manager={"httpPort": free_port(), "idleGpus": idle_gpus})
    site.usage = Gauge("DCGM_FI_DEV_GPU_UTIL", "", ("namespace", "pod", "gpu"), registry=registry)
    site.prometheus = idle_gpus["prometheusUrl"]
    targets = [
        {"targets": [f"{LOOPBACK}:{site.config.manager.http_port}"]},
        # As in a cluster, these push the exporter's own labels aside.
        {"targets": [f"{LOOPBACK}:{exporter.server_port}"], "labels": {"namespace": "gpu", "pod": "dcgm"}},
    ]
    scraping = {"job_name": "all", "scrape_interval": "500ms", "static_configs": targets}
    (home / "config.yaml").write_text(yaml.safe_dump({"scrape_configs": [scraping]}))
    command = [program("prometheus"), "--config.file=config.yaml", f"--web.listen-address={address}"]
    site.start()
    site.until(lambda: "reading the GPUs' use fails" in site.log)
    with subprocess.Popen(command, cwd=home, stderr=subprocess.DEVNULL) as server:
        try:
            site.until(lambda: "reading the GPUs' use works again" in site.log)
            site.until(lambda: query(site, "jobmanager_leader == 1"))
            yield site
        finally:
            server.kill()
            exporter.shutdown()


def query(site, expression):
    """The values that are numbers."""
    answer = urllib3.request("GET", f"{site.prometheus}/api/v1/query", fields={"query": expression}).json()
    assert answer["status"] == "success", answer
    return [float(each["value"][1]) for each in answer["data"]["result"] if each["value"][1] != "NaN"]


def test_only_a_job_known_to_be_idle_is_warned_and_then_paused(site):
    site.set_vc("lenient")
    uses = {"idle": [0, 0], "half-busy": [0, 90], "half-known": [0], "unknown": [], "exempt": [0, 0]}
    for job, percentages in uses.items():
        site.submit(job, resourcegpu=2, vc="lenient" if job == "exempt" else "platform")
        for gpu, percent in enumerate(percentages):
            site.usage.labels(site.namespace, job, gpu).set(percent)
    site.wait("idle", "paused")
    assert "its GPUs have been idle since" in site.detail("idle")
    assert re.search(
        r"job=idle its GPUs have been idle.*running -> pausing: its GPUs are idle", site.log, re.S
    )
    site.until(lambda: query(site, 'jobmanager_gpus{vc="lenient", state="idle"}') == [2])
    for job in uses.keys() - {"idle"}:
        site.wait(job, "running")
        assert "idle" not in site.detail(job)

    site.configure({"idleGpus": {"vcs": {"*": {"warnAfterMinutes": 0}}}})
    site.until(lambda: "its GPUs have been idle" in site.detail("exempt"))
    site.usage.labels(site.namespace, "exempt", 0).set(50)
    site.until(lambda: "idle" not in site.detail("exempt"))
    assert site.status("exempt") == "running"


def test_every_query_of_the_dashboard_has_data(site):
    site.set_vc("metered", gpus=1)
    site.wait(failing := site.submit(), "running")
    site.nodes.finish(site.namespace, failing, 1)
    site.wait(site.submit(vc="metered", resourcegpu=1), "running")
    site.wait(site.submit(vc="metered", resourcegpu=1, preemptionAllowed=True), "running")
    site.submit(vc="metered", resourcegpu=1)
    site.submit(vc="made-up-by-a-user")
    figures = {
        'jobmanager_jobs{vc="metered", status="running"}': [2],
        'jobmanager_jobs{vc="metered", status="queued"}': [1],
        'jobmanager_gpus{vc="metered", state=~"used|borrowed|waiting"}': [1, 1, 1],
        'jobmanager_gpu_quota{vc="metered"}': [1],
        "sum(jobmanager_node_gpus)": [12],
        'jobmanager_attempts_ended_total{cause="exit-code", blame="user"}': [1],
        '{vc="made-up-by-a-user"}': [],
    }
    for expression, values in figures.items():
        site.until(lambda e=expression, v=values: query(site, e) == v, expression)
    for panel in json.loads((MONITORING / "dashboard.json").read_text())["panels"]:
        for target in panel["targets"]:
            expression = target["expr"].replace("$__rate_interval", "10m")
            site.until(lambda e=expression: query(site, e), expression)


def test_the_alerts_and_the_manual_name_real_metrics(site):
    for selector in re.findall(r"jobmanager_\w+(?:{.*?})?", (MONITORING / "alerts.yaml").read_text()):
        assert query(site, selector), selector
    served = urllib3.request(
        "GET", f"http://{LOOPBACK}:{site.config.manager.http_port}/metrics"
    ).data.decode()
    documented = re.findall(r"`(jobmanager_\w+)", (ROOT / "docs/operating.md").read_text())
    assert set(documented) == set(re.findall(r"# TYPE (jobmanager_\w+)", served))


def test_each_alert_fires_when_it_should_and_not_before(tmp_path):
    if not program("promtool").exists():
        pytest.skip("the lab gets promtool only from Debian's or Ubuntu's packages")
    # A series, then its values by the minute: when all is well, and when it is not.
    series = {
        "jobmanager_leader": ("1x800", "0x800"),
        'jobmanager_service_failing{service="MySQL"}': ("0x800", "1x800"),
        "jobmanager_config_refused": ("0x800", "1x800"),
        "jobmanager_pass_seconds_sum": ("0+1x800", "0+60x800"),
        "jobmanager_pass_seconds_count": ("0+1000x800", "0+20x800"),
        'jobmanager_attempts_ended_total{blame="cluster", cause="evicted"}': ("3x800", "0+1x800"),
        "jobmanager_admitting": ("1x800", "0x800"),
    }
    rules = yaml.safe_load((MONITORING / "alerts.yaml").read_text())["groups"][0]["rules"]
    tests = [
        {
            "interval": "1m",
            "input_series": [{"series": name, "values": values[bad]} for name, values in series.items()],
            "promql_expr_test": [
                {
                    "expr": 'count(ALERTS{alertstate="firing"})',
                    "eval_time": "13h",
                    "exp_samples": [{"labels": "{}", "value": len(rules)}] * bad,
                }
            ],
        }
        for bad in (False, True)
    ]
    suite = tmp_path / "suite.yaml"
    suite.write_text(
        yaml.safe_dump(
            {"rule_files": [str(MONITORING / "alerts.yaml")], "tests": tests, "evaluation_interval": "10m"}
        )
    )
    subprocess.run([program("promtool"), "check", "rules", MONITORING / "alerts.yaml"], check=True)
    subprocess.run([program("promtool"), "test", "rules", suite], check=True)
