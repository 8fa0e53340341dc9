"""What many tests on a `Site` do or check."""

MYSQL_OUTAGE, API_OUTAGE = "ERROR   MySQL is unavailable", "ERROR   Kubernetes is unavailable"
GANG = {"jobtrainingtype": "PSDistJob", "numps": 1, "numpsworker": 2}


def running(site, count=None, **params):
    """A running job, or a list of `count` of them."""
    jobs = [site.submit(**params) for _ in range(count or 1)]
    for job in jobs:
        site.wait(job, "running")
    return jobs if count else jobs[0]


def finish(site, pod, *how):
    site.nodes.finish(site.namespace, pod, *how)


def bound(site, name):
    """The pod, once it has a node."""
    return site.until(lambda: (pod := site.pod(name)) and pod["spec"].get("nodeName") and pod, f"pod {name}")


def node_of(site, name):
    return bound(site, name)["spec"]["nodeName"]


def uids(site, job=None):
    """Of the pods that nobody has asked to delete."""
    return {pod["metadata"]["uid"] for pod in site.pods(job) if "deletionTimestamp" not in pod["metadata"]}


def causes(site, job):
    return [attempt["cause"] for attempt in site.attempts(job)]


def logged(site, text, daemon=None):
    site.until(lambda: text in (daemon or site).log, f"{text!r} in the log")


def ends_unharmed(site, job, pod=None):
    """The job's first attempt runs to its end, and leaves nothing."""
    bound(site, pod or job)
    finish(site, pod or job)
    row = site.wait(job, "finished")
    assert (row["attempt"], row["retries"], causes(site, job)) == (1, 0, ["finished"])
    site.wait_until_cleared(job)


def kill(site, *jobs):
    for job in jobs:
        site.set_status(job, "killing")
    for job in jobs:
        site.wait(job, "killed")
        site.wait_until_cleared(job)


def catch_up(site):
    """Run a job from end to end: by then the daemon has acted on whatever happened before."""
    ends_unharmed(site, site.submit())


def expire_lease(site):
    """Spares a test the wait for a dead leader's lease."""
    site.sql("UPDATE manager_lease SET expiresAt = '2000-01-01'")


def container(name, **state):
    return {"name": name, "image": "", "imageID": "", "ready": False, "restartCount": 0, "state": state}


def set_waiting(site, name, reason, message):
    own = bound(site, name)["spec"]["containers"][0]["name"]
    waiting = container(own, waiting={"reason": reason, "message": message})
    site.patch_status(name, containerStatuses=[waiting])


def foreign_pod(site, name, labels=None, gpus=0, **spec):
    resources = {"limits": {"nvidia.com/gpu": str(gpus)}}
    spec = {
        "containers": [{"name": name, "image": "other", "resources": resources}],
        "nodeSelector": {"pool": site.name},
        "restartPolicy": "Never",
    } | spec
    site.api.request("POST", site.path("pods"), {"metadata": {"name": name, "labels": labels}, "spec": spec})
