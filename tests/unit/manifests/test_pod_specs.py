import base64
import hashlib
import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from jobmanager.manifests import endpoint_service, peers_config_map
from jobmanager.model import names
from jobmanager.model.roles import Peer

GANG = {"jobtrainingtype": "PSDistJob", "numpsworker": 2}
SERVING = {"jobtrainingtype": "InferenceJob", "resourcegpu": 2, "servicePort": 8000}
PIECES = ["$(POD_IP)", "$$", "{{ 1 }}", "yes", "010", "~", "\n- a: b", "__value_0__", "'", '"', "🚀", "\x85"]
TEXT = st.lists(st.sampled_from(PIECES) | st.text(st.characters(min_codepoint=1, codec="utf-8"))).map("".join)


def decoded(secret):
    return {name: base64.b64decode(value).decode() for name, value in secret["data"].items()}


def test_any_text_stays_a_value(sample):
    @settings(derandomize=True, max_examples=40, deadline=None)
    @given(TEXT)
    def check(text):
        manifests = sample(envs={"V": text}, annotations={"note": text}).render()
        (pod,) = manifests.pods
        assert {"name": "V", "value": text.replace("$", "$$")} in pod["spec"]["containers"][0]["env"]
        assert pod["metadata"]["annotations"]["note"] == text
        assert yaml.load(manifests.description, yaml.CSafeLoader) == pod

    check()


def test_the_users_names_never_replace_ours(sample):
    job = sample(
        labels={"run": "x", "jobRole": "x", "podName": "x", "jobmanager/other": "x", "team": "vision"},
        annotations={names.CONTAINER_ANNOTATION: "x", names.PEERS_ANNOTATION: "x"},
        nodeSelector={"worker": "x", "sku": "x", "disk": "ssd"},
        envs=dict.fromkeys(
            ["DLTS_UID", "DLTS_HOST_NETWORK", "POD_IP", "jm_uid", "NVIDIA_VISIBLE_DEVICES"], "x"
        ),
        progress={"pool_selector": (("sku", "a100"),)},
    )
    metadata = job.pod["metadata"]
    assert "x" not in [*metadata["labels"].values(), *metadata["annotations"].values(), *job.env.values()]
    assert metadata["labels"]["team"] == "vision"
    assert job.pod["spec"]["nodeSelector"] == {"worker": "active", "sku": "a100", "disk": "ssd"}


@pytest.mark.parametrize(("gpus", "visible"), [(0, ""), (2, "absent")])
def test_only_the_device_plugin_shows_gpus(sample, gpus, visible):
    env = sample(resourcegpu=gpus, envs={"NVIDIA_VISIBLE_DEVICES": "all"}).env
    assert env.get("NVIDIA_VISIBLE_DEVICES", "absent") == visible


def test_secrets_are_in_secrets_alone(sample):
    blob = {"accountName": "a", "accountKey": "BLOB-KEY", "containerName": "c", "mountPath": "/mnt/blob"}
    pull = {"registry": "r.example", "username": "alice", "password": 'PULL:"PASS"'}
    manifests = sample(
        config={"master_token": "MASTER", "enable_blobfuse": True, "enable_custom_registry_secrets": True},
        plugins={"blobfuse": [blob], "imagePull": [{"registry": "null"}, pull]},
    ).render()
    runtime, blobfuse, registry = map(decoded, manifests.secrets)
    assert runtime["job-token"] == hashlib.md5(b"alice@example.com:MASTER").hexdigest()
    assert blobfuse == {"accountname": "a", "accountkey": "BLOB-KEY"}
    auth = json.loads(registry[".dockerconfigjson"])["auths"]["r.example"]["auth"]
    assert base64.b64decode(auth) == b'alice:PULL:"PASS"'
    pull_secrets = manifests.pods[0]["spec"]["imagePullSecrets"]
    assert pull_secrets == [{"name": "j1-imagepull-1-secreds"}, {"name": "regcred"}]
    for secret in (
        "MASTER",
        "BLOB-KEY",
        "PULL:",
        "PRIVATE-1",
        runtime["job-token"],
        runtime["jupyter-token"],
    ):
        assert secret not in manifests.description + repr(manifests)


def test_there_is_no_default_token_and_no_key_is_used_twice(sample):
    first, second = (decoded(sample().render().secrets[0]) for _ in range(2))
    assert "DLTS_JOB_TOKEN" not in sample().env
    assert all(first[name] != second[name] for name in ("peer-key", "host-key", "jupyter-token"))


@pytest.mark.parametrize("params", [{}, GANG, SERVING])
def test_every_object_is_labelled_and_in_the_namespace(sample, params):
    job = sample(**params)
    manifests = job.render()
    later = [
        peers_config_map(job.config, job.job, []),
        endpoint_service(job.config, job.job, "e-j1-ssh", "j1", 22, None),
    ]
    for each in (*manifests.secrets, *manifests.services, *manifests.pods, *later):
        assert each["metadata"]["namespace"] == "jobs"
        assert each["metadata"]["labels"].items() >= names.owner_labels("c1", "j1", 3).items()
        assert ("finalizers" in each["metadata"]) == (each["kind"] == "Pod")


def test_privileges_come_from_the_config(sample):
    plain = sample()
    assert plain.container["securityContext"] == {"runAsUser": 0, "privileged": False}
    assert plain.pod["spec"]["automountServiceAccountToken"] is False
    trusted = sample(
        manager={"permissions": {"*": {"capabilities": ["IPC_LOCK"], "serviceAccountToken": True}}}
    )
    assert trusted.container["securityContext"]["capabilities"] == {"add": ["IPC_LOCK"]}
    assert trusted.pod["spec"]["automountServiceAccountToken"] is True


def test_what_gpu_nodes_need(sample):
    job = sample(
        manager={
            "pods": {"runtimeClassName": "nvidia", "extraResources": {"a100": {"rdma/hca": 1}}},
            "scheduling": {"schedulerName": "other"},
            "recovery": {"nodeLostSeconds": 100},
        },
        progress={"sku": "a100"},
        resourcegpu=2,
        memorylimit="1Ki",
    )
    assert job.container["resources"] == {
        "requests": {"cpu": "1000m", "memory": "0"},
        "limits": {"memory": "1024", "nvidia.com/gpu": "2", "rdma/hca": "1"},
    }
    spec = job.pod["spec"]
    assert (spec["runtimeClassName"], spec["schedulerName"]) == ("nvidia", "other")
    assert [each.get("tolerationSeconds") for each in spec["tolerations"]] == [None, 160, 160]


def test_a_pin_holds_in_both_ways_of_having_no_sku(sample):
    affinity = sample(progress={"pool_selector": (("sku", ""),)}).pinned("n7").pod["spec"]["affinity"]
    terms = affinity["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"]
    assert [term["matchFields"][0]["values"] for term in terms] == [["n7"], ["n7"]]
    assert [term["matchExpressions"][0]["operator"] for term in terms] == ["DoesNotExist", "In"]


def test_a_pods_size_does_not_grow_with_its_gang(sample):
    small, large = (sample(**GANG | {"numpsworker": n}).render(only={"j1-worker1"}) for n in (1000, 4000))
    assert [pod["metadata"]["name"] for pod in large.pods] == ["j1-worker1"]
    assert len(large.description) == len(small.description) < 8000


def test_host_networking_declares_the_ssh_port(sample):
    (pod,) = sample(hostNetwork=True).render(ssh_ports={"j1": 40123}).pods
    assert pod["spec"]["containers"][0]["ports"] == [
        {"name": "ssh", "containerPort": 40123, "hostPort": 40123}
    ]


def test_the_service_selects_replicas_and_not_the_master(sample):
    manifests = sample(**SERVING).render()
    master, deployment = manifests.pods
    selector = manifests.services[0]["spec"]["selector"].items()
    assert deployment["spec"]["replicas"] == 2
    assert selector <= deployment["spec"]["template"]["metadata"]["labels"].items()
    assert not selector <= master["metadata"]["labels"].items()


def test_long_ids_give_valid_and_distinct_service_names(sample):
    found = set()
    for job_id in ("7" * 49 + "a", "7" * 49 + "b"):
        job = sample(id=job_id, **SERVING)
        pod = f"{job_id}-worker10"
        services = [
            *job.render().services,
            endpoint_service(job.config, job.job, f"e-{pod}-ssh", pod, 22, None),
        ]
        found |= {service["metadata"]["name"] for service in services}
    assert len(found) == 4
    assert all(len(name) <= 63 and name[0].isalpha() for name in found)


def test_an_adopted_pod_is_selected_by_the_labels_that_it_has(sample):
    job = sample(progress={"adopted": True})
    spec = endpoint_service(job.config, job.job, "e-j1-ssh", "j1", 22, 30022)["spec"]
    assert spec["selector"] == {"jobId": "j1", "podName": "j1"}
    assert spec["ports"][0]["nodePort"] == 30022


def test_peers_are_listed_by_rank(sample):
    job = sample(**GANG)
    peers = [Peer("worker", index, f"worker-{index}", f"10.0.0.{index}", 22) for index in (10, 2)]
    listed = peers_config_map(job.config, job.job, peers)["data"]["peers"]
    assert listed == "worker 2 worker-2 10.0.0.2 22\nworker 10 worker-10 10.0.0.10 22\n"


def test_a_pod_that_we_do_not_place_only_prefers_to_avoid_a_node(sample):
    job = sample(progress={"avoid_nodes": ("n1",)})
    [(kind, [rule])] = job.pod["spec"]["affinity"]["nodeAffinity"].items()
    assert kind == "preferredDuringSchedulingIgnoredDuringExecution"
    assert rule["preference"]["matchFields"] == [
        {"key": "metadata.name", "operator": "NotIn", "values": ["n1"]}
    ]
    assert "NotIn" not in str(job.pinned("n1").pod)


def test_the_init_container_states_what_a_resource_quota_demands_and_takes_no_gpu(sample):
    job = sample(manager={"pods": {"sshImage": "ours"}}, resourcegpu=1, cpulimit=2, memorylimit="1Gi")
    [init], own = job.pod["spec"]["initContainers"], job.container["resources"]
    assert init["resources"] == {
        "requests": own["requests"],
        "limits": {"cpu": "2000m", "memory": str(2**30)},
    }
