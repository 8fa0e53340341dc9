"""Creates that are refused, and places that are gone before the pod gets there."""

import pytest

from tests.integration.faults.proxies import status
from tests.steps import GANG, catch_up, causes, ends_unharmed, foreign_pod, kill, node_of, running


def test_a_create_that_meets_a_conflict_is_repeated(site, gate):
    conflicts = [status(409, "Conflict", "the quota has been modified")] * 5
    gate.rule = lambda request: conflicts.pop() if request.creates("pods") and conflicts else None
    job = running(site)
    assert not conflicts and len(site.pods(job)) == 1
    ends_unharmed(site, job)


def test_a_resource_quota_leaves_no_part_of_a_gang_and_is_named(site, closing):
    quotas = f"/api/v1/namespaces/{site.namespace}/resourcequotas"
    hard = {"requests.nvidia.com/gpu": "1"}
    site.api.request("POST", quotas, {"metadata": {"name": "tight"}, "spec": {"hard": hard}})
    closing.callback(site.api.request, "DELETE", f"{quotas}/tight")
    site.until(lambda: site.api.get(f"{quotas}/tight")["status"].get("used"))
    job = site.submit(**GANG, resourcegpu=1)
    error = site.wait(job, "error")["errorMsg"]
    assert error.startswith("Cannot submit job!") and "exceeded quota: tight" in error
    assert causes(site, job) == ["submit-refused"] * 5
    site.wait_until_cleared(job)


def test_a_job_that_admission_refuses_runs_once_it_is_allowed(own_site):
    site = own_site(nodes=1, manager={"recovery": {"maxFailures": 1000}})
    namespace, label = f"/api/v1/namespaces/{site.namespace}", "pod-security.kubernetes.io/enforce"
    site.api.request("PATCH", namespace, {"metadata": {"labels": {label: "restricted"}}})
    site.start()
    job = site.submit()
    site.until(lambda: "violates PodSecurity" in site.detail(job))
    site.api.request("PATCH", namespace, {"metadata": {"labels": {label: None}}})
    site.wait(job, "running")


def test_an_error_that_only_one_job_gets_is_that_jobs(site, gate):
    def rule(request):
        hit = request.path.endswith("/pods") and request.body and request.body["metadata"].get("name") == job
        return status(500, "InternalError", "failed calling webhook") if hit else None

    job, gate.rule = "cursed", rule
    site.submit(job)
    catch_up(site)
    assert "failed calling webhook" in site.wait(job, "error")["errorMsg"]
    assert "unavailable" not in site.log


def test_an_endpoint_waits_for_a_free_node_port_while_its_job_runs_on(site, gate):
    def rule(request):
        if request.creates("services") and request.body["spec"].get("type") == "NodePort":
            return status(500, "InternalError", "failed to allocate a nodePort: range is full")
        return None

    gate.rule = rule
    job = running(site)
    entry = site.add_endpoint(job, "port-40000", podPort=40000)
    site.until(lambda: "range is full" in site.endpoints(job)[entry].get("message", ""))
    assert site.endpoints(job)[entry]["status"] == "pending"
    gate.mend()
    [service] = site.until(lambda: site.objects(job, ["services"]))
    assert service["spec"]["ports"][0]["nodePort"]
    ends_unharmed(site, job)
    assert "Kubernetes is unavailable: failed to allocate" not in site.log


@pytest.mark.parametrize("spoil", ["cordoned", "tainted", "filled"])
def test_a_job_whose_node_is_taken_before_binding_is_placed_again(site, gate, closing, spoil):
    def rule(request):
        if not request.creates("pods") or spoilt:
            return
        spoilt.append(next(name for name in site.nodes.names if name in str(request.body["spec"])))
        if spoil == "filled":
            foreign_pod(site, "squatter", gpus=8, nodeName=spoilt[0])
            closing.callback(site.api.delete_now, site.path("pods", "squatter"))
        else:
            taint = {"key": "repair", "effect": "NoSchedule"}
            spec = {"unschedulable": True} if spoil == "cordoned" else {"taints": [taint]}
            path = f"/api/v1/nodes/{spoilt[0]}"
            site.api.request("PATCH", path, {"spec": spec})
            closing.callback(site.api.request, "PATCH", path, {"spec": dict.fromkeys(spec)})
        # Only a pod that it turns down shows that kube-scheduler has heard.
        selector = {"kubernetes.io/hostname": spoilt[0]}
        site.until(lambda: turned_down(selector))

    def turned_down(selector):
        foreign_pod(site, "scout", gpus=1, nodeSelector=selector)
        [verdict, *_] = site.until(lambda: site.pod("scout")["status"].get("conditions"))
        refused = verdict.get("reason") == "Unschedulable"
        site.api.delete_now(site.path("pods", "scout"))
        return refused

    spoilt, job, gate.rule = [], spoil, rule
    site.submit(job, resourcegpu=8)
    row = site.wait(job, "running", attempt=2)
    assert (row["retries"], causes(site, job)) == (0, ["unschedulable"])
    assert node_of(site, job) != spoilt[0]
    kill(site, job)
