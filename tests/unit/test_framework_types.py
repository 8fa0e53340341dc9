"""What RayJob, PaddleJob and GraphScopeJob read and render."""

import base64
import subprocess

import pytest

from jobmanager.model.job import Progress
from jobmanager.model.resources import Resources
from jobmanager.model.schema import Invalid
from jobmanager.workloads import forbidden
from tests.unit.manifests.conftest import Sample

GIB = 2**30
FRAMEWORKS = {
    "paddle": {
        "image": "paddle:cpu",
        "gpuImage": "paddle:gpu",
        "registrySecret": "paddle-registry",
        "datacenters": {
            "north": {"storage": {"hostPath": "/mnt/north"}},
            "south": {"storage": {"claim": "ceph"}, "localPath": "/mnt/south", "readOnly": True},
        },
        "public": {"hostPath": "/mnt/public"},
        "nvidiaLibraries": "/opt/nvidia",
    },
    "graphscope": {"dataset": {"claim": "samples"}, "vineyardDaemonSets": {"shared": "/run/vineyard"}},
}


def job(kind, **params):
    return Sample(manager={"frameworks": FRAMEWORKS}, jobtrainingtype=f"{kind}Job", **params)


def pods(sample):
    return {pod["metadata"]["name"].removeprefix("j1-"): pod for pod in sample.render().pods}


def secret(sample):
    return {
        name: base64.b64decode(text).decode() for name, text in sample.render().secrets[0]["data"].items()
    }


def mounts(pod):
    volumes = {volume["name"]: volume for volume in pod["spec"]["volumes"]}
    return {
        each["mountPath"]: volumes[each["name"]] | each
        for each in pod["spec"]["containers"][0]["volumeMounts"]
    }


@pytest.mark.parametrize(
    ("kind", "params", "message"),
    [
        ("Ray", {"headMemory": "lots"}, "headMemory: 'lots' is not an amount"),
        ("Ray", {"numWorkers": -1}, "numWorkers: must be from 0"),
        ("Ray", {"hostNetwork": True}, "hostNetwork: "),
        ("Ray", {"volumes": "data(nas):/mnt"}, "volumes: "),
        ("Ray", {"nodeSelector": "cpu"}, "nodeSelector: "),
        ("Paddle", {"pscpu": "1 core"}, "pscpu: "),
        ("Paddle", {"datacenter": "east"}, "datacenter: there is no 'east'; the config has north, south"),
        ("Paddle", {"package": "../bob"}, "package: "),
        ("Paddle", {"mode": "collective", "faultTolerant": True}, "faultTolerant: "),
        ("GraphScope", {"enabledEngines": "gae,gxe"}, r"'gxe' is not one of analytical \(gae\), .*learning"),
        ("GraphScope", {"enabledEngines": ","}, "enabledEngines: "),
        ("GraphScope", {"vineyardSharedMemory": "4 GB"}, "vineyardSharedMemory: "),
        ("GraphScope", {"vineyardDaemonSet": "other"}, "the config has shared"),
        ("GraphScope", {"serviceType": "Ingress"}, "serviceType: "),
    ],
)
def test_bad_input_names_its_field(kind, params, message):
    with pytest.raises(Invalid, match=message):
        job(kind, **params)


@pytest.mark.parametrize(
    "paddle",
    [
        {"public": {"hostPath": "/a", "claim": "b"}},
        {"public": {}},
        {"datacenters": {"south": {"storage": {"claim": "ceph"}}}},
    ],
)
def test_unusable_storage_in_the_config_is_refused(paddle):
    with pytest.raises(Invalid, match=r"job-manager\.frameworks"):
        Sample(manager={"frameworks": {"paddle": paddle}})


@pytest.mark.parametrize(
    ("kind", "params"),
    [
        ("Ray", {"initScript": "echo 'it's\"; $(", "dashboard": True, "memoryrequest": "1Gi"}),
        ("Paddle", {"resourcegpu": 1, "package": "it's \" $("}),
        ("Paddle", {"mode": "collective"}),
        ("GraphScope", {"marsImage": "mars"}),
        ("GraphScope", {"vineyardDaemonSet": "shared"}),
    ],
)
def test_every_script_is_valid_shell_and_every_role_can_be_stored(kind, params):
    sample = job(kind, **params)
    scripts = secret(sample)
    for role in sample.job.spec.roles:
        subprocess.run(["sh", "-n"], input=scripts[f"role-{role.name}.sh"], text=True, check=True)
    assert Progress.from_json(sample.job.progress.to_json()) == sample.job.progress


def ray_arguments(sample, role, tmp_path):
    """What the role's script passes to `ray start`, and what the init script exported to it."""
    (tmp_path / "ray").write_text('#!/bin/sh\n[ "$1" != start ] || echo "$@" "init=$INIT"\n')
    (tmp_path / "ray").chmod(0o755)
    script = secret(sample)[f"role-{role}.sh"] + ("jm_prelude" if role == "head" else "jm_command")
    env = {"SHELL": "/bin/sh", "POD_IP": "10.0.0.1", "HOME": str(tmp_path), "PATH": "/usr/bin:/bin"}
    done = subprocess.run(["sh"], input=script, env=env, text=True, capture_output=True, check=True)
    return set(done.stdout.split())


def test_ray_is_told_what_each_role_requests(tmp_path):
    sizes = {"cpurequest": "2500m", "memoryrequest": "10Gi", "resourcegpu": 2, "memorylimit": "12Gi"}
    init = "PATH=$HOME:$PATH\r\nexport INIT=done\r\n"
    sample = job("Ray", **sizes, headCpu=0, headMemory="20Gi", initScript=init)
    worker = {"--num-cpus=3", "--num-gpus=2", f"--memory={10 * GIB}", f"--object-store-memory={3 * GIB}"}
    assert worker | {"init=done"} <= ray_arguments(sample, "worker", tmp_path)
    head = {"--head", "--num-cpus=0", "--num-gpus=0", f"--memory={20 * GIB}"}
    assert head <= ray_arguments(sample, "head", tmp_path)
    assert sample.container["resources"]["limits"] == {"memory": str(20 * GIB)}


def test_rays_token_is_new_each_time_and_only_in_a_secret():
    sample = job("Ray", envs={"RAY_AUTH_MODE": "disabled"})
    manifests = sample.render()
    token = base64.b64decode(manifests.secrets[0]["data"]["cluster-token"]).decode()
    assert token not in manifests.description and token != secret(sample)["cluster-token"]
    for pod in manifests.pods:
        env = {each["name"]: each for each in pod["spec"]["containers"][0]["env"]}
        assert env["RAY_AUTH_TOKEN"]["valueFrom"]["secretKeyRef"]["key"] == "cluster-token"
        assert env["RAY_AUTH_MODE"]["value"] == "token"


def test_rays_dashboard_is_published_only_on_request():
    assert job("Ray").job.spec.params.ports == ()
    assert job("Ray", dashboard="true", interactivePort=80).job.spec.params.ports == (80, 8265)


def test_pipeline_labels_reach_rays_pods_and_service():
    manifests = job("Ray", pipelineId=7, taskName="fetch", pipelineName="每日").render()
    for each in manifests.services + manifests.pods:
        labels = each["metadata"]["labels"]
        assert [labels[name] for name in ("pipeline-id", "task-name", "run-id")] == ["7", "fetch", "unknown"]
        assert labels["pipeline-name"].isascii()


@pytest.mark.parametrize(
    ("params", "image"), [({}, "paddle:cpu"), ({"resourcegpu": 1}, "paddle:gpu"), ({"image": "own"}, "own")]
)
def test_paddles_image_and_libraries_come_from_the_config(params, image):
    sample = job("Paddle", **{"image": None} | params)
    assert sample.container["image"] == image
    assert {"name": "paddle-registry"} in sample.pod["spec"]["imagePullSecrets"]
    assert ("/usr/local/nvidia/lib64" in mounts(sample.pod)) == ("resourcegpu" in params)


@pytest.mark.parametrize(
    ("datacenter", "seen", "in_pod"),
    [
        (None, "/share/work/alice/jobs/fit", "/work/jobs/fit"),
        ("north", "/mnt/north/alice/jobs/fit", "/pfs/north/home/alice/jobs/fit"),
        ("south", "/mnt/south/alice/jobs/fit", "/pfs/south/home/alice/jobs/fit"),
    ],
)
def test_paddles_package_is_looked_for_where_the_pods_will_find_it(datacenter, seen, in_pod):
    sample = job("Paddle", datacenter=datacenter, package="jobs/fit")
    assert sample.job.spec.required_directories == (("package", seen),)
    assert sample.env["TRAINER_PACKAGE"] == in_pod


def test_a_datacenter_gives_only_the_users_own_directory_and_needs_no_permission():
    sample = job("Paddle", datacenter="south")
    found = {path: each for path, each in mounts(sample.pod).items() if path.startswith("/pfs")}
    assert found.keys() == {"/pfs/south/home/alice", "/pfs/public"}
    home = found["/pfs/south/home/alice"]
    assert (home["persistentVolumeClaim"], home["subPath"]) == ({"claimName": "ceph"}, "alice")
    assert home["readOnly"] and found["/pfs/public"]["readOnly"]
    assert forbidden(sample.job.spec, "alice@example.com", "platform", sample.config) is None


def test_only_paddles_trainers_get_gpus():
    roles = job("Paddle", resourcegpu=2, parallelism=3, pservers=2, pscpu="500m").job.spec.roles
    assert [(role.count, role.requests) for role in roles] == [(2, (0, 500, GIB)), (3, (2, 1000, 0))]
    assert list(pods(job("Paddle", mode="Collective", parallelism=2))) == ["trainer0", "trainer1"]


@pytest.mark.parametrize(
    ("written", "engines"),
    [
        ("GAE, gle", ("analytical", "learning")),
        (["interactive", None, "gie"], ("interactive",)),
        ("gae;gae-java", ("analytical-java",)),
        ("", ("analytical", "interactive", "learning")),
    ],
)
def test_engines_go_by_name_or_alias(written, engines):
    assert job("GraphScope", enabledEngines=written).job.spec.options.engines == engines


@pytest.mark.parametrize(
    ("params", "image"),
    [
        ({}, "graphscope/graphscope:0.29.0"),
        (
            {"imageRegistry": "r.example", "imageRepository": "gs", "imageTag": "1"},
            "r.example/gs/graphscope:1",
        ),
        ({"enabledEngines": "gae-java"}, "graphscope/analytical-java:0.29.0"),
    ],
)
def test_graphscopes_image_is_put_together(params, image):
    containers = pods(job("GraphScope", image=None, **params))["engine0"]["spec"]["containers"]
    assert [each["image"] for each in containers] == [image, image]


@pytest.mark.parametrize(("preemptive", "share"), [(True, 2), (False, 1)])
def test_an_engine_is_charged_for_both_its_containers(preemptive, share):
    sample = job("GraphScope", preemptive=preemptive, engineCpu=4, engineMemory="2Gi", vineyardMemory="1Gi")
    engine, vineyard = (each["resources"] for each in pods(sample)["engine1"]["spec"]["containers"])
    assert engine["limits"] == {"cpu": "4000m", "memory": str(6 * GIB)}
    assert engine["requests"] == {"cpu": f"{4000 // share}m", "memory": str(6 * GIB // share)}
    assert vineyard["requests"] == {"cpu": f"{500 // share}m", "memory": str(GIB // share)}
    assert sample.job.spec.roles[1].requests == Resources(0, 4500 // share, 7 * GIB // share)


def test_a_daemon_set_takes_the_sidecars_place():
    engine = pods(job("GraphScope", vineyardDaemonSet="shared", withDataset=True))["engine0"]
    assert len(engine["spec"]["containers"]) == 1
    assert mounts(engine)["/tmp/vineyard_workspace"]["hostPath"]["path"] == "/run/vineyard"
    assert mounts(engine)["/dataset"]["readOnly"]


def test_engines_have_names_behind_a_headless_service():
    sample = job("GraphScope", serviceType="nodeport", marsImage="mars")
    engines, coordinator = sample.render().services
    spec = pods(sample)["engine1"]["spec"]
    assert (spec["hostname"], spec["subdomain"]) == ("engine-1", engines["metadata"]["name"])
    assert (engines["spec"]["clusterIP"], coordinator["spec"]["type"]) == ("None", "NodePort")
    mars = [name for name, pod in pods(sample).items() if pod["spec"]["containers"][0]["image"] == "mars"]
    assert mars == ["mars0", "marsworker0", "marsworker1"]
