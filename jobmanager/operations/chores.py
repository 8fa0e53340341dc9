"""Work that is done again and again, off the loop, and the other servers that it talks to."""

import logging
import threading
import time
from collections.abc import Callable

from jobmanager.model.errors import Outage, TryAgain

log = logging.getLogger(__name__)

AFTER_AN_OUTAGE = 2.0
AFTER_A_BUG = 60.0


def repeat(name: str, step: Callable[[], float]) -> None:
    """`step` returns the seconds until its next turn."""

    def work() -> None:
        while True:
            try:
                pause = step()
            except (Outage, TryAgain):
                # The loop reports outages.
                pause = AFTER_AN_OUTAGE
            except Exception:
                log.exception("the %s thread failed, and will try again", name)
                pause = AFTER_A_BUG
            time.sleep(pause)

    threading.Thread(target=work, name=name, daemon=True).start()


class Trouble:
    """Says once that something has stopped working, and once that it works again."""

    def __init__(self, activity: str) -> None:
        self._activity = activity
        self.ongoing = False

    def note(self, reason: object) -> None:
        if not self.ongoing:
            log.warning("%s fails: %s", self._activity, reason)
        self.ongoing = True

    def clear(self) -> None:
        if self.ongoing:
            log.info("%s works again", self._activity)
        self.ongoing = False
