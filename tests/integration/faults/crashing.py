"""`jobmanager run`, stopped dead as each write that is new lands, before it hears the answer.

So each life gets one write further, and the crash after one write is also the crash before the next.
Lives are forks of this process, which spares them the imports. A journal lists the writes.
"""

import gc
import hashlib
import os
import signal
import sys
import threading
import time
from pathlib import Path

import jinja2

from jobmanager.cli import main
from jobmanager.cli import run as _preloaded  # noqa: F401
from jobmanager.cluster.api import Api
from jobmanager.manifests import Renderer
from jobmanager.settings import load_config
from jobmanager.store.database import Database

CONFIG = Path(sys.argv[sys.argv.index("--config") + 1])
JOURNAL = CONFIG.with_suffix(".crashes")
lock = threading.Lock()


def mysql_write(sql, arguments=None):
    known = arguments if isinstance(arguments, dict) else {}
    which = [known.get(name) for name in ("row", "revision", "jobStatus", "0", "1", "2")]
    return f"{' '.join(sql.split()[:3])} {which} {hashlib.sha256(sql.encode()).hexdigest()[:6]}"


def kubernetes_write(method, path, body=None, *_, **__):
    if method == "GET":
        return None
    metadata = body.get("metadata", {})
    which = body.get("preconditions") or metadata.get("labels", {}).get("jobmanager/attempt") or metadata
    return f"{method} {path} {metadata.get('name', '')} {which}"


def crash_around(owner, name, describe, done):
    original = getattr(owner, name)

    def hooked(self, *arguments, **options):
        write = describe(*arguments, **options)
        if write is None or write in done:
            return original(self, *arguments, **options)
        # Never released, so that no other thread gets a new write in.
        lock.acquire()
        try:
            return original(self, *arguments, **options)
        finally:
            with JOURNAL.open("a") as journal:
                print(write, file=journal)
            os.kill(os.getpid(), signal.SIGKILL)

    setattr(owner, name, hooked)


def die_with(parent):
    while os.getppid() == parent:
        time.sleep(0.1)
    os._exit(1)


def live(parent):
    threading.Thread(target=die_with, args=[parent], daemon=True).start()
    done = set(JOURNAL.read_text().splitlines())
    crash_around(Database, "execute", mysql_write, done)
    crash_around(Api, "call", kubernetes_write, done)
    main()


def warm_up(config):
    """Most of a life would go on compiling templates, and on loading authorities that nothing here needs."""
    compiled, compile_anew = {}, jinja2.Environment.compile

    def compile_once(self, *source):
        if source not in compiled:
            compiled[source] = compile_anew(self, *source)
        return compiled[source]

    jinja2.Environment.compile = compile_once
    Renderer(config)
    os.environ["SSL_CERT_FILE"] = os.devnull
    gc.freeze()


if __name__ == "__main__":
    JOURNAL.touch()
    config, supervisor = load_config(CONFIG)[0], os.getpid()
    warm_up(config)
    while child := os.fork():
        if os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) != -signal.SIGKILL:
            sys.exit("the daemon ended by itself")
        database = Database(config)
        database.execute("UPDATE manager_lease SET expiresAt = '2000-01-01'")
        database.close()
    live(supervisor)
