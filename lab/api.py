"""A raw JSON client for the Kubernetes API: the official client's models cost too much at 5,000 pods."""

import json
from pathlib import Path
from typing import Any

import urllib3
from kubernetes import client, config

from lab.common import LabError

Json = dict[str, Any]


class ApiError(LabError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


UNAVAILABLE = (ApiError, urllib3.exceptions.HTTPError)


class Api:
    def __init__(self, kubeconfig: str | Path) -> None:
        settings: Any = client.Configuration()
        config.load_kube_config(str(kubeconfig), client_configuration=settings, persist_config=False)
        self._host = settings.host
        self._headers = {auth["key"]: auth["value"] for auth in settings.auth_settings().values()}
        self._pool = urllib3.PoolManager(
            maxsize=16,
            retries=False,
            timeout=30,
            cert_reqs="CERT_REQUIRED" if settings.verify_ssl else "CERT_NONE",
            ca_certs=settings.ssl_ca_cert,
            cert_file=settings.cert_file,
            key_file=settings.key_file,
        )

    def open(
        self, method: str, path: str, body: Json | None = None, **options: Any
    ) -> urllib3.BaseHTTPResponse:
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {**self._headers, "Content-Type": kind}
        response = self._pool.request(method, self._host + path, json=body, headers=headers, **options)
        if response.status >= 400:
            raise ApiError(response.status, f"{method} {path}: {response.data.decode(errors='replace')}")
        return response

    def request(self, method: str, path: str, body: Json | None = None) -> Json:
        answer: Json = json.loads(self.open(method, path, body).data)
        return answer

    def get(self, path: str) -> Json:
        return self.request("GET", path)

    def delete_now(self, path: str, uid: str | None = None) -> None:
        try:
            self.open("DELETE", path, {"gracePeriodSeconds": 0, "preconditions": {"uid": uid}})
        except ApiError as error:
            if error.status not in (404, 409):  # gone already, or replaced by a namesake
                raise

    def answers(self, path: str) -> bool:
        try:
            self.open("GET", path)
        except UNAVAILABLE:
            return False
        return True

    def close(self) -> None:
        self._pool.clear()
