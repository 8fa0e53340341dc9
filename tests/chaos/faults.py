"""What goes wrong during a run. Each target is struck from a thread of its own, so faults overlap."""

import contextlib
import json
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from random import Random
from urllib.parse import urlsplit

from lab.api import UNAVAILABLE
from lab.common import LOOPBACK
from tests.integration.faults.proxies import Wire, mysql_wire

TARGETS = ("daemons", "servers", "nodes")


class Replica:
    """A daemon with a wire of its own to each server."""

    def __init__(self, site, program):
        self._site, self._program = site, program
        kubeconfig = json.loads(site.lab.kubeconfig.read_text())
        cluster = kubeconfig["clusters"][0]["cluster"]
        server = urlsplit(cluster["server"])
        self.api = Wire(server.hostname, server.port)
        self.mysql, self._arguments = mysql_wire(site)
        cluster |= {"server": f"https://{LOOPBACK}:{self.api.port}", "tls-server-name": server.hostname}
        self._kubeconfig = site.directory / f"kubeconfig-{self.api.port}"
        self._kubeconfig.write_text(json.dumps(kubeconfig))
        self.start()

    def start(self):
        env = {"KUBECONFIG": str(self._kubeconfig)}
        self.daemon = self._site.start(*self._arguments, env=env, wait_for=None, program=self._program)

    @property
    def led_last_at(self):
        lines = reversed(self.daemon.log.splitlines())
        return next((line.split()[0] for line in lines if " leading, with " in line), "")

    def close(self):
        self.api.close()
        self.mysql.close()


class Faults:
    def __init__(self, site, replicas, kubelet, seed, seconds, targets):
        self._site, self._replicas, self._kubelet = site, replicas, kubelet
        # A short run must still meet several faults of each target.
        self._longest_calm = seconds / 8
        self._over, self._pool, self.counts = threading.Event(), ThreadPoolExecutor(), Counter()
        daemons = [self.leader_killed, self.leader_terminated, self.leader_frozen]
        daemons += [self.leader_cut_off_from_mysql, self.leader_cut_off_from_the_api_server]
        servers = [self.mysql_killed, self.mysql_frozen, self.api_server_killed, self.api_server_frozen]
        menus = {
            "daemons": (daemons, 8),
            "servers": (servers, 20),
            "nodes": ([self.node_died, self.pod_deleted], 4),
        }
        self._strikers = [
            self._pool.submit(self._strike, Random(f"{seed} {each}"), *menus[each]) for each in targets
        ]

    def stop(self):
        """Returns when all is mended."""
        self._over.set()
        self._pool.shutdown()
        for striker in self._strikers:
            striker.result()

    def _strike(self, random, menu, calm):
        while True:
            for fault in random.sample(menu, len(menu)):
                if self._over.wait(min(calm, self._longest_calm) * random.uniform(0.3, 1.2)):
                    return
                self.counts[f"faults: {fault.__name__.replace('_', ' ')}"] += 1
                fault(random)

    @property
    def _leader(self):
        return max(self._replicas, key=lambda replica: replica.led_last_at)

    def leader_killed(self, random, how=signal.SIGKILL):
        leader = self._leader
        leader.daemon.process.send_signal(how)
        leader.daemon.process.wait()
        leader.start()

    def leader_terminated(self, random):
        self.leader_killed(random, signal.SIGTERM)

    def leader_frozen(self, random):
        process = self._leader.daemon.process
        process.send_signal(signal.SIGSTOP)
        time.sleep(random.uniform(2, 9))
        process.send_signal(signal.SIGCONT)

    def leader_cut_off_from_mysql(self, random):
        self._cut_off(self._leader.mysql, random)

    def leader_cut_off_from_the_api_server(self, random):
        self._cut_off(self._leader.api, random)

    def _cut_off(self, wire, random):
        random.choice([wire.cut, wire.silence])()
        time.sleep(random.uniform(2, 9))
        wire.mend()

    def mysql_killed(self, random):
        self._interrupt("mysql", self._site.lab.stop, self._site.lab.start, random.uniform(0, 3))

    def mysql_frozen(self, random):
        self._interrupt("mysql", self._site.lab.freeze, self._site.lab.thaw, random.uniform(3, 12))

    def api_server_killed(self, random):
        self._interrupt("apiserver", self._site.lab.stop, self._site.lab.start, random.uniform(0, 3))

    def api_server_frozen(self, random):
        self._interrupt("apiserver", self._site.lab.freeze, self._site.lab.thaw, random.uniform(3, 12))

    def _interrupt(self, server, harm, mend, seconds):
        harm(server)
        time.sleep(seconds)
        mend(server)

    def node_died(self, random):
        node = random.choice(self._site.nodes.names)
        self._kubelet.dead_nodes.add(node)
        with contextlib.suppress(*UNAVAILABLE):
            self._site.nodes.set_ready(node, False)
        time.sleep(random.uniform(1, 12))
        self._site.until(lambda: self._revive(node), f"{node} to come back", 120)
        self._kubelet.dead_nodes.remove(node)

    def _revive(self, node):
        with contextlib.suppress(*UNAVAILABLE):
            self._site.nodes.set_ready(node, True)
            return True
        return False

    def pod_deleted(self, random):
        site, place = self._site, random.random()
        with contextlib.suppress(*UNAVAILABLE):
            if pods := site.pods():
                site.api.request(
                    "DELETE", site.path("pods", pods[int(place * len(pods))]["metadata"]["name"])
                )
