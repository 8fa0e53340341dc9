"""Requests to the API server: paced, with a deadline, and with errors sorted by whose they are."""

import contextlib
import json
import os
import time
from collections.abc import Iterator, Mapping
from email.utils import parsedate_to_datetime
from typing import Any

import urllib3
import yaml
from kubernetes import client
from kubernetes import config as kubeconfig

from jobmanager.cluster.pace import Pace
from jobmanager.model.config import Api as Settings
from jobmanager.model.errors import Outage
from jobmanager.model.schema import Invalid

Json = dict[str, Any]

SERVICE = "Kubernetes"
CONNECT_TIMEOUT = 5.0
THROTTLED_TRIES = 4
LONGEST_PAUSE = 60.0


class Refused(Exception):
    """The API server answered, and the answer was no."""

    def __init__(self, status: int, reason: str, message: str) -> None:
        super().__init__(message)
        self.status, self.reason = status, reason


class Unanswered(Outage):
    """A time-out or a 5xx. It is an outage unless other requests of its kind succeed."""


def path_of(kind: str, namespace: str | None = None, name: str | None = None) -> str:
    group = "/apis/apps/v1" if kind == "Deployment" else "/api/v1"
    group = "/apis/rbac.authorization.k8s.io/v1" if kind == "RoleBinding" else group
    scope = f"/namespaces/{namespace}" if namespace else ""
    return f"{group}{scope}/{kind.lower()}s" + (f"/{name}" if name else "")


class Api:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.configuration = client.Configuration()
        _load_access(self.configuration)
        self.configuration.retries = False
        self.configuration.keep_alive = True
        self.configuration.connection_pool_maxsize = 2 * settings.workers + 16
        self._client = client.ApiClient(self.configuration)
        self._pace = Pace(settings.requests_per_second)
        self.requests = self.failures = 0
        self._date = ""
        self._clock_offset = time.time() - time.monotonic()

    def now(self) -> float:
        """The time on the control plane's clock, to the second."""
        return time.monotonic() + self._clock_offset

    def call(
        self,
        method: str,
        path: str,
        body: object = None,
        query: Mapping[str, object] | None = None,
        accept: str = "application/json",
    ) -> Json:
        response = self.open(method, path, body, query, accept)
        with transport_errors():
            answer: Json = json.loads(response.data)
        return answer

    def open(
        self,
        method: str,
        path: str,
        body: object = None,
        query: Mapping[str, object] | None = None,
        accept: str = "*/*",
        timeout: float | None = None,
    ) -> urllib3.BaseHTTPResponse:
        """A successful response whose body has not been read. Raises Refused or Outage."""
        sent_as = "application/strategic-merge-patch+json" if method == "PATCH" else "application/json"
        for _ in range(THROTTLED_TRIES):
            self._pace.wait()
            with self._counted(), transport_errors():
                _, url, headers, _, _ = self._client.param_serialize(
                    method,
                    path,
                    query_params=[(name, value) for name, value in (query or {}).items() if value],
                    header_params={"Accept": accept, "Content-Type": sent_as},
                    auth_settings=["BearerToken"],
                )
                deadline = (CONNECT_TIMEOUT, timeout or self.settings.timeout)
                sent = self._client.call_api(method, url, headers, body, _request_timeout=deadline)
                response: urllib3.BaseHTTPResponse = sent.response
                self._set_clock(response.headers.get("Date", ""))
                if response.status < 300:
                    return response
                error = _error_of(response)
                self.failures += isinstance(error, Outage)
            if response.status == 401:
                # The token may have been rotated; a file that is half written is read again next time.
                with contextlib.suppress(Invalid, OSError, yaml.YAMLError):
                    _load_access(self.configuration)
            if response.status != 429:
                break
            pause = response.headers.get("Retry-After", "")
            self._pace.pause(min(float(pause), LONGEST_PAUSE) if pause.isdecimal() else 1.0)
        raise error

    @contextlib.contextmanager
    def _counted(self) -> Iterator[None]:
        self.requests += 1
        try:
            yield
        except Outage:
            self.failures += 1
            raise

    def _set_clock(self, date: str) -> None:
        if date and date != self._date:
            self._date = date
            self._clock_offset = parsedate_to_datetime(date).timestamp() - time.monotonic()


@contextlib.contextmanager
def transport_errors() -> Iterator[None]:
    try:
        yield
    except urllib3.exceptions.ReadTimeoutError as error:
        raise Unanswered(SERVICE, "no answer in time") from error
    except (urllib3.exceptions.HTTPError, client.ApiException, OSError, json.JSONDecodeError) as error:
        raise Outage(SERVICE, str(error.__cause__ or error)) from error


def _error_of(response: urllib3.BaseHTTPResponse) -> Exception:
    text = response.data.decode(errors="replace")
    try:
        status = json.loads(text)
        reason, message = status.get("reason", ""), status.get("message", text)
    except (ValueError, AttributeError):
        reason, message = "", text.strip()
    if response.status >= 500:
        return Unanswered(SERVICE, f"{message[:1000]} ({response.status})")
    # Our own credentials or rights are no job's fault. Logs can be denied alone, even by one kubelet.
    denied = response.status == 401 or (response.status == 403 and "is forbidden: User " in message)
    if response.status == 429 or (denied and "pods/log" not in message):
        return Outage(SERVICE, f"{message[:1000]} ({response.status})")
    return Refused(response.status, reason, message[:2000])


def _load_access(configuration: client.Configuration) -> None:
    try:
        if "KUBERNETES_SERVICE_HOST" in os.environ:
            kubeconfig.load_incluster_config(configuration)
        else:
            kubeconfig.load_kube_config(os.environ.get("KUBECONFIG"), client_configuration=configuration)
    except kubeconfig.ConfigException as error:
        raise Invalid(f"no access to a cluster: {error} Run in a pod, or set KUBECONFIG.") from None
