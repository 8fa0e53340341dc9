"""Runs a command in a pod."""

from collections.abc import Sequence

import websocket
from kubernetes import client
from kubernetes.stream import ws_client

from jobmanager.cluster.api import SERVICE, Api, path_of
from jobmanager.model.cluster import Pod
from jobmanager.model.errors import Outage

TIMEOUT = 10.0
MAX_OUTPUT = 4096

# The client offers no other way to put a deadline on the handshake.
websocket.setdefaulttimeout(TIMEOUT)


def execute(api: Api, pod: Pod, command: Sequence[str]) -> str:
    """The end of the command's standard output. Raises Outage if it could not be run."""
    query = [("command", word) for word in command] + [("container", pod.container), ("stdout", "true")]
    # Not `kubernetes.stream.stream`, which rewires a client and so breaks other threads' calls.
    with client.ApiClient(api.configuration) as own:
        path = path_of("Pod", pod.namespace, pod.name) + "/exec"
        _, url, headers, _, _ = own.param_serialize(
            "GET", path, query_params=query, auth_settings=["BearerToken"]
        )
    output = b""
    try:
        lower_case = {name.lower(): value for name, value in headers.items()}
        lower_case["sec-websocket-protocol"] = "v4.channel.k8s.io"
        socket = ws_client.create_websocket(api.configuration, url.replace("http", "ws", 1), lower_case)
        try:
            # A frame's first byte is its channel. The count bounds a command that never stops printing.
            for _ in range(1000):
                opcode, frame = socket.recv_data()
                if opcode == websocket.ABNF.OPCODE_CLOSE or (frame[:1] == b"\x03" and frame[1:]):
                    break
                output = (output + frame[1:])[-MAX_OUTPUT:]
        finally:
            socket.shutdown()
    except (websocket.WebSocketException, OSError) as error:
        raise Outage(
            SERVICE, f"exec in pod {pod.name} failed: {str(error).partition(' -+-+-')[0]}"
        ) from error
    return output.decode(errors="replace")
