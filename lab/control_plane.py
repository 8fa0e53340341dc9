"""etcd, the API server, the scheduler, the controllers and the cluster's DNS."""

import json
import secrets

from lab.certificates import CA, CERTIFICATE, KEY
from lab.common import LOOPBACK, RUN, free_port, program
from lab.network import HUB_ADDRESS, SERVICE_RANGE
from lab.services import Service

KUBECONFIG = RUN / "kubeconfig"
# Simulated nodes read this context name as "nobody checks your heartbeat".
UNMONITORED_CONTEXT = "lab-simulated"


def launch_api_server(address: str, *, real_nodes: bool) -> None:
    port, token = free_port(), secrets.token_hex(16)
    (RUN / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    _write_kubeconfig("lab" if real_nodes else UNMONITORED_CONTEXT, f"https://{address}:{port}", token)
    Service("apiserver").launch(
        program("kube-apiserver"),
        f"--etcd-servers={_launch_etcd()}",
        f"--etcd-cafile={CA}",
        f"--etcd-certfile={CERTIFICATE}",
        f"--etcd-keyfile={KEY}",
        f"--bind-address={address}",
        f"--advertise-address={address}",
        f"--secure-port={port}",
        f"--tls-cert-file={CERTIFICATE}",
        f"--tls-private-key-file={KEY}",
        f"--token-auth-file={RUN / 'tokens.csv'}",
        "--anonymous-auth=false",
        "--authorization-mode=RBAC",
        "--allow-privileged",
        f"--service-cluster-ip-range={SERVICE_RANGE}",
        "--service-account-issuer=https://lab.invalid",
        f"--service-account-key-file={KEY}",
        f"--service-account-signing-key-file={KEY}",
        "--kubelet-preferred-address-types=InternalIP",
        # Endpoints may not name loopback.
        f"--endpoint-reconciler-type={'lease' if real_nodes else 'none'}",
        # Else a simulated node is born with a taint that only the node-lifecycle controller lifts.
        "--disable-admission-plugins=TaintNodesByCondition",
        # This needs a newer etcd than conda-forge has.
        "--feature-gates=SizeBasedListCostEstimate=false",
    )


def launch_controllers(*, real_nodes: bool) -> None:
    common = (
        f"--kubeconfig={KUBECONFIG}",
        "--leader-elect=false",
        "--secure-port=0",
        "--kube-api-qps=1000",
        "--kube-api-burst=1000",
    )
    Service("scheduler").launch(program("kube-scheduler"), *common)
    Service("controllers").launch(
        program("kube-controller-manager"),
        *common,
        f"--controllers=*{'' if real_nodes else ',-node-lifecycle-controller'}",
        f"--root-ca-file={CA}",
        f"--service-account-private-key-file={KEY}",
        f"--flex-volume-plugin-dir={RUN / 'flex'}",
        "--disable-attach-detach-reconcile-sync",
    )


def launch_dns() -> None:
    (RUN / "Corefile").write_text(
        f'cluster.local {{\n bind {HUB_ADDRESS}\n kubernetes {{\n  kubeconfig "{KUBECONFIG}" lab\n'
        "  pods insecure\n }\n}\n"
    )
    Service("dns").launch(program("coredns"), "-conf", RUN / "Corefile")


def _launch_etcd() -> str:
    clients, peers = (f"https://{LOOPBACK}:{free_port()}" for _ in range(2))
    # Other users of the machine can reach loopback, so both ports ask for a certificate.
    tls = (f"cert-file={CERTIFICATE}", f"key-file={KEY}", f"trusted-ca-file={CA}", "client-cert-auth")
    Service("etcd").launch(
        program("etcd"),
        f"--data-dir={RUN / 'etcd'}",
        f"--listen-client-urls={clients}",
        f"--advertise-client-urls={clients}",
        f"--listen-peer-urls={peers}",
        f"--initial-advertise-peer-urls={peers}",
        f"--initial-cluster=default={peers}",
        *(f"--{side}{flag}" for side in ("", "peer-") for flag in tls),
        "--enable-grpc-gateway=false",
        "--unsafe-no-fsync",
    )
    return clients


def _write_kubeconfig(context: str, server: str, token: str) -> None:
    document = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "lab", "cluster": {"server": server, "certificate-authority": str(CA)}}],
        "users": [{"name": "admin", "user": {"token": token}}],
        "contexts": [{"name": context, "context": {"cluster": "lab", "user": "admin"}}],
        "current-context": context,
    }
    KUBECONFIG.write_text(json.dumps(document, indent=2))
