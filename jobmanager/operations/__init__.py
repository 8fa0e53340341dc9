"""What runs beside the loop, for its operator: health, metrics, Events, notifications and reloading.

Each part has a thread of its own, and reads the loop's state only by copying a dict in one step.
"""

from jobmanager.loop.daemon import Daemon
from jobmanager.operations.chores import repeat
from jobmanager.operations.events import Events
from jobmanager.operations.health import Health
from jobmanager.operations.idle import IdleWatch
from jobmanager.operations.metrics import Metrics
from jobmanager.operations.notifier import Courier
from jobmanager.operations.receivers import RECEIVERS
from jobmanager.operations.reload import Reloader
from jobmanager.operations.server import serve


def attach(daemon: Daemon, reloader: Reloader) -> None:
    """Call before the daemon runs. Nothing here writes unless the daemon holds the lease."""
    health, idle, events = Health(daemon), IdleWatch(daemon), Events(daemon)
    couriers = [Courier(daemon, receiver, idle) for receiver in RECEIVERS]
    manager = daemon.config.manager
    if manager.http_port:
        metrics = Metrics(daemon, reloader, idle, events, couriers)
        serve(manager.http_address, manager.http_port, health, metrics.registry)
    repeat("reload", reloader.watch)
    repeat("events", events.send_next)
    repeat("idle-gpus", idle.look)
    for courier in couriers:
        repeat(courier.receiver.name, courier.deliver)
