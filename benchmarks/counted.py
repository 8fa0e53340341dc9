"""Runs the daemon, counting what it sends. SIGUSR1 writes the counts to the file in BENCH_COUNTS."""

import json
import os
import signal
from collections import Counter
from pathlib import Path

from jobmanager.cli import main
from jobmanager.cluster.api import Api
from jobmanager.store.database import Database

counts = Counter()
send, execute = Api.open, Database.execute


def counted_open(self, method, path, body=None, *rest, **options):
    kind = "log reads" if path.endswith("/log") else "events" if "/events" in path and body else "requests"
    counts[kind] += 1
    if kind == "requests" and body:
        counts["bytes"] += len(json.dumps(body)) if os.environ.get("BENCH_BYTES") else 0
    return send(self, method, path, body, *rest, **options)


def counted_execute(self, sql, arguments=None):
    counts["lease writes" if sql.startswith("UPDATE manager_lease") else "row writes"] += 1
    return execute(self, sql, arguments)


def report(*_):
    path = Path(os.environ["BENCH_COUNTS"])
    path.with_suffix(".draft").write_text(json.dumps(counts))
    path.with_suffix(".draft").replace(path)


Api.open, Database.execute = counted_open, counted_execute
signal.signal(signal.SIGUSR1, report)
main()
