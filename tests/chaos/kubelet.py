"""Plays the jobs' programs on the simulated nodes."""

from functools import partial

from lab.api import UNAVAILABLE

RETRY_SECONDS = 0.5


class Kubelet:
    def __init__(self, site, scripts):
        self._site, self._scripts, self._seen = site, {each.id: each for each in scripts}, set()
        self.dead_nodes = set()
        site.nodes.hold, site.nodes.stop_delay, site.nodes.on_start = True, 0.3, self._started

    def notice(self, pod):
        if pod["spec"].get("nodeName") and pod["metadata"]["uid"] not in self._seen:
            self._seen.add(pod["metadata"]["uid"])
            self._later(0, self._start, pod)

    def _later(self, seconds, step, pod):
        """Take the step until it answers True, or the pod has gone."""

        def attempt():
            try:
                now = self._site.pod(pod["metadata"]["name"])
                if not now or now["metadata"]["uid"] != pod["metadata"]["uid"]:
                    return
                if "deletionTimestamp" in now["metadata"]:
                    return
                if now["spec"]["nodeName"] not in self.dead_nodes and step(now):
                    return
            except UNAVAILABLE:
                pass
            self._later(RETRY_SECONDS, step, pod)

        self._site.nodes.after(seconds, attempt)

    def _start(self, pod):
        # As on a real node, a pod cannot start without the Secrets that it mounts.
        wanted = {each["secret"]["secretName"] for each in pod["spec"]["volumes"] if "secret" in each}
        if mountable := all(self._site.api.answers(self._site.path("secrets", name)) for name in wanted):
            self._site.nodes.release(self._site.namespace, pod["metadata"]["name"])
        return mountable

    def _started(self, nodes, pod):
        script = self._scripts[pod["metadata"]["labels"]["jobId"]]
        if pod["metadata"]["name"] == script.decider and script.seconds is not None:
            self._later(script.seconds, partial(self._finish, script), pod)

    def _finish(self, script, pod):
        self._site.nodes.print(self._site.namespace, script.decider, b"done\n")
        self._site.nodes.finish(self._site.namespace, script.decider, script.exit_code)
        return True
