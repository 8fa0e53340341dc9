import json

import pytest

from tests.harness import decode

DEPTHS = {
    "hyperparametername": "DEPTH",
    "hyperparameterstartvalue": "1",
    "hyperparameterendvalue": "6",
    "hyperparameterstep": "2",
}


@pytest.fixture(scope="module")
def site(new_site):
    site = new_site(nodes=1, config={"enable_custom_registry_secrets": True})
    site.start()
    return site


def running_trial(site, sweep, index, attempt=1):
    trial = f"{sweep}-pod-{index}"
    site.until(lambda: site.sql("SELECT 1 FROM jobs WHERE jobId = %s", trial), f"a row for {trial}")
    site.wait(trial, "running", attempt)
    return trial


def test_trials_run_under_a_cap_each_with_its_own_attempts(site):
    plugins = {"imagePull": [{"registry": "r.invalid", "username": "u", "password": "registry-secret"}]}
    sweep = site.submit(
        **DEPTHS, maxParallelTrials=2, env=[{"name": "SET", "value": "cifar"}], plugins=plugins
    )
    first, second = (running_trial(site, sweep, index) for index in (0, 1))
    site.wait(sweep, "running")
    site.until(lambda: site.detail(sweep) == "3 trials: 2 running, 1 not started")
    assert [pod["metadata"]["name"] for pod in site.pods(sweep)] == [first, second]
    env = {each["name"]: each.get("value") for each in site.pod(second)["spec"]["containers"][0]["env"]}
    assert (env["DEPTH"], env["SET"]) == ("3", "cifar")
    assert site.pod(second)["spec"]["imagePullSecrets"] == [{"name": f"{second}-imagepull-0-secreds"}]
    assert "plugins" not in json.loads(decode(site.row(second)["jobParams"]))

    site.api.request("DELETE", site.path("pods", second))
    for index, attempt in enumerate((1, 2, 1)):
        trial = running_trial(site, sweep, index, attempt)
        assert site.status(sweep) == "running"
        site.nodes.print(site.namespace, trial, b"result %d\n" % index)
        site.nodes.finish(site.namespace, trial)
    site.wait(sweep, "finished")
    assert all(f"result {index}" in site.job_log(sweep) for index in range(3))
    site.wait_until_cleared(sweep)


def test_a_failed_trial_fails_the_sweep_once_the_rest_have_run(site):
    sweep = site.submit(hyperparametername="LR", hyperparametervalues=[0.1, 10])
    for index, code in ((1, 4), (0, 0)):
        site.nodes.finish(site.namespace, running_trial(site, sweep, index), code)
    error = site.wait(sweep, "failed")["errorMsg"]
    assert error.startswith(
        f"2 trials: 1 finished, 1 failed\n{sweep} [LR=10]: pod {sweep}-pod-1 exited with code 4"
    )


def test_pause_resume_and_kill_reach_the_trials(site):
    sweep = site.submit(**DEPTHS, maxParallelTrials=1)
    trial = running_trial(site, sweep, 0)
    site.set_status(sweep, "pausing")
    site.wait(sweep, "paused")
    assert site.status(trial) == "paused"
    site.wait_until_cleared(sweep)
    site.set_status(sweep, "unapproved")
    running_trial(site, sweep, 0, attempt=2)
    site.set_status(sweep, "killing")
    site.wait(sweep, "killed")
    assert site.status(trial) == "killed"
    site.wait_until_cleared(sweep)
    assert "1 killed, 2 not started" in site.detail(sweep)


def test_another_job_with_a_trials_id_is_left_alone(site):
    site.wait(site.submit("taken-pod-0", user="bob@example.com"), "running")
    sweep = site.submit("taken", hyperparametername="X", hyperparametervalues=[1])
    assert "another job has this trial's id" in site.wait(sweep, "failed")["errorMsg"]
    assert site.status("taken-pod-0") == "running"
