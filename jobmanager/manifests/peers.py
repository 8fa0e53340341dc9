"""The list from which a job's pods learn where the others are."""

from collections.abc import Sequence

from jobmanager.manifests.objects import Manifest, core_object
from jobmanager.model import names
from jobmanager.model.config import Config
from jobmanager.model.job import Job
from jobmanager.model.roles import Peer


def peers_config_map(config: Config, job: Job, peers: Sequence[Peer]) -> Manifest:
    # A pod's place in a list of addresses is its rank.
    ordered = sorted(peers, key=lambda peer: (peer.role, peer.index))
    lines = "".join(f"{peer.role} {peer.index} {peer.host} {peer.ip} {peer.ssh_port}\n" for peer in ordered)
    return core_object(config, job, "ConfigMap", names.peers_name(job.id, job.attempt), data={"peers": lines})
