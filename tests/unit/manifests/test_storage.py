import pytest


def mounted(job):
    """Each path of the user's storage, with its volume's source and its subPath."""
    volumes = {volume.pop("name"): volume for volume in job.pod["spec"]["volumes"]}
    return {
        mount["mountPath"]: (volumes[mount["name"]], mount.get("subPath", ""))
        for mount in job.container["volumeMounts"]
        if mount["name"].startswith("storage-")
    }


def host(path):
    return {"hostPath": {"path": path, "type": "DirectoryOrCreate"}}


def test_a_host_path_volume_is_the_owners_root(sample):
    job = sample(
        user="CORP\\dave@example.com", jobPath="CORP/dave/jobs/1", workPath="CORP/dave", dataPath="sets"
    )
    assert mounted(job) == {
        "/job": (host("/share/work/CORP/dave"), "jobs/1"),
        "/home/dave": (host("/share/work/dave"), ""),
        "/work": (host("/share/work/CORP/dave"), ""),
        "/data": (host("/share/storage"), "sets"),
    }


@pytest.mark.parametrize(
    ("config", "source"),
    [
        ({"cluster_nfs": {"server": "nas", "path": "/x"}}, {"nfs": {"server": "nas", "path": "/x"}}),
        ({}, {"persistentVolumeClaim": {"claimName": "share"}}),
    ],
)
def test_a_share_is_one_volume_that_is_never_mounted_whole(sample, config, source):
    job = sample(config=config, manager={"pods": {"storageClaim": "share"}})
    places = ["work/alice/jobs/j1", "work/alice", "work/alice", "storage"]
    assert list(mounted(job).values()) == [(source, place) for place in places]
    assert sum(volume["name"].startswith("storage-") for volume in job.pod["spec"]["volumes"]) == 1


def test_a_vc_without_shared_storage_has_only_the_job_directory(sample):
    assert list(mounted(sample(config={"vc_without_shared_storage": ["Platform"]}))) == ["/job"]


def test_extra_mounts(sample):
    job = sample(
        config={
            "system_mountpoints": [
                {"mountPath": "/sys1", "hostPath": "/a"},
                {"mountPath": "/sys2", "hostPath": "/b", "vc": "other"},
            ],
            "infiniband_mounts": [{"containerPath": "/ib", "hostPath": "/ib"}],
        },
        manager={"permissions": {"*": {"hostPaths": ["/sets", "/sets/deep"]}}},
        mountpoints=[
            {"name": "one", "mountPath": "/one", "hostPath": "/sets/deep/er", "subPath": "x"},
            {"name": "one", "mountPath": "/same-name", "hostPath": "/sets"},
            {"mountPath": "/off", "hostPath": "/sets", "enabled": False},
            *({"mountPath": path, "hostPath": "/sets"} for path in ("/job/", "/sys1", "/jobmanager/run.sh")),
        ],
        volumes="team(pvc):/mnt",
    )
    assert dict(list(mounted(job).items())[4:]) == {
        "/sys1": ({"hostPath": {"path": "/a", "type": ""}}, ""),
        "/one": (host("/sets"), "deep/er/x"),
        "/mnt/alice": ({"persistentVolumeClaim": {"claimName": "team"}}, "alice"),
    }
