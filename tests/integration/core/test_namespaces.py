import pytest

from jobmanager.model.names import user_namespace

RBAC = "/apis/rbac.authorization.k8s.io/v1"
ALICE, BOB = "alice@example.com", "bob@example.com"


@pytest.fixture
def site(own_site):
    site = own_site(nodes=1)
    own = {"enabled": True, "prefix": f"{site.name}-", "clusterRole": site.name, "resourceQuota": {"pods": 9}}
    site.configure({"userNamespaces": own, "pods": {"imagePullSecrets": ["regcred"]}})
    rules = [{"apiGroups": [""], "resources": ["pods", "pods/log"], "verbs": ["get", "list"]}]
    site.api.request("POST", f"{RBAC}/clusterroles", {"metadata": {"name": site.name}, "rules": rules})
    site.api.request(
        "POST", site.path("secrets"), {"metadata": {"name": "regcred"}, "stringData": {"a": "b"}}
    )
    yield site
    site.api.request("DELETE", f"{RBAC}/clusterroles/{site.name}")
    for user in (ALICE, BOB):
        site.api.delete_now(f"/api/v1/namespaces/{home_of(site, user)}")


def home_of(site, user):
    return user_namespace(f"{site.name}-", user)


def may(site, user, verb, namespace):
    asked = {"user": user, "resourceAttributes": {"namespace": namespace, "verb": verb, "resource": "pods"}}
    review = site.api.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", {"spec": asked})
    return review["status"]["allowed"]


def test_a_namespace_is_made_and_mended_and_turning_it_off_strands_nothing(site):
    home = home_of(site, ALICE)
    parts = [
        f"{RBAC}/namespaces/{home}/rolebindings/jobmanager",
        f"/api/v1/namespaces/{home}/secrets/regcred",
        f"/api/v1/namespaces/{home}/resourcequotas/jobmanager",
    ]
    daemon = site.start()
    first = site.submit()
    assert site.wait(first, "running")["retries"] == 0
    assert may(site, ALICE, "list", home)
    assert not may(site, ALICE, "create", home)
    assert not may(site, BOB, "list", home)
    for part in parts:
        site.api.request("DELETE", part)
    second = site.submit()
    site.wait(second, "running")
    assert all(map(site.api.answers, parts))

    daemon.stop()
    site.configure({"userNamespaces": {"enabled": False}})
    site.start()
    third = site.submit()
    site.wait(third, "running")
    assert site.pod(third)
    site.nodes.finish(home, first)
    site.set_status(second, "killing")
    assert [site.wait(*each)["attempt"] for each in ((first, "finished"), (second, "killed"))] == [1, 1]
    for kind in ("pods", "secrets"):
        path = f"/api/v1/namespaces/{home}/{kind}?labelSelector=run"
        site.until(lambda path=path: not site.api.get(path)["items"], f"the {kind} to go")


def test_somebody_elses_namespace_is_not_used(site):
    site.api.request("POST", "/api/v1/namespaces", {"metadata": {"name": home_of(site, BOB)}})
    site.start()
    assert "is not this user's" in site.wait(site.submit(user=BOB), "error")["errorMsg"]
