"""Plans under way: one at a time for each job, kills first, and users taking turns."""

import logging
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from functools import partial

from jobmanager.cluster.api import Refused
from jobmanager.lifecycle.plan import Action, Launch, Write
from jobmanager.loop.journal import Outages, about
from jobmanager.loop.pool import Pool
from jobmanager.model.errors import Outage, TryAgain
from jobmanager.model.job import LAUNCHED, Job, Status
from jobmanager.model.schema import Invalid

log = logging.getLogger(__name__)

URGENT, ORDINARY, COSMETIC = range(3)
# A plan that changed nothing that we can see is not repeated sooner than this.
REPEAT_AFTER = 1.0
LONGEST_REST = 10.0


@dataclass(eq=False)
class Flight:
    # The job as it was read.
    job: Job
    actions: list[Action]
    # The loop already acts as if its writes had landed, so more may be added until it starts.
    believed: bool
    future: Future[None] | None = None


@dataclass
class _History:
    actions: Sequence[Action] = ()
    landed_at: float = 0.0
    failures: int = 0
    complaint: str = ""
    rests_until: float = 0.0


@dataclass
class Flights:
    carry_out: Callable[[Job, Sequence[Action]], None]
    pool: Pool
    outages: Outages
    wake: Callable[[], None]
    _flights: dict[str, Flight] = field(default_factory=dict)
    _drafts: list[Flight] = field(default_factory=list)
    _landed: deque[Flight] = field(default_factory=deque)
    _histories: dict[str, _History] = field(default_factory=dict)
    _load: Counter[str] = field(default_factory=Counter)

    def __contains__(self, job_id: str) -> bool:
        return job_id in self._flights

    def __len__(self) -> int:
        return len(self._flights)

    def rest(self, job_id: str, actions: Sequence[Action]) -> float:
        """How long these actions must wait, after a failure or because they have just been done."""
        if (history := self._histories.get(job_id)) is None:
            return 0.0
        repeat_at = history.landed_at + REPEAT_AFTER if actions == history.actions else 0.0
        return max(history.rests_until, repeat_at) - time.monotonic()

    def add(self, job: Job, actions: list[Action], believed: bool = False) -> bool:
        """Return False if the job has a plan that these actions cannot join."""
        earlier = self._flights.get(job.id)
        if earlier is None:
            flight = Flight(job, actions, believed)
        elif earlier.believed and believed and self.cancel(job.id):
            flight = Flight(earlier.job, earlier.actions + actions, believed)
        else:
            return False
        self._flights[job.id] = flight
        self._drafts.append(flight)
        self._load[flight.job.user] += 1
        return True

    def take_off(self) -> None:
        turns = Counter(flight.job.user for flight in self._drafts if self._is_current(flight))
        for flight in filter(self._is_current, self._drafts):
            user = flight.job.user
            rank = (_urgency(flight), self._load[user] - turns[user])
            turns[user] -= 1
            flight.future = self.pool.submit(partial(self.carry_out, flight.job, flight.actions), rank)
            flight.future.add_done_callback(partial(self._land, flight))
        self._drafts.clear()

    def cancel(self, job_id: str) -> bool:
        """Return False if the job's plan has started."""
        flight = self._flights.get(job_id)
        if flight and flight.future and not flight.future.cancel():
            return False
        if flight:
            self._remove(flight)
        return True

    def collect(self) -> list[Job]:
        """The jobs whose plans have ended, as they were before. Their rows must be read again."""
        landed = [self._landed.popleft() for _ in range(len(self._landed))]
        for flight in landed:
            assert flight.future
            self._remove(flight)
            self._note(flight, flight.future.exception())
        return [flight.job for flight in landed]

    def forget(self, job_id: str) -> None:
        self._histories.pop(job_id, None)

    def ground(self, timeout: float) -> None:
        """Start nothing more, and give what has started time to end."""
        started = [each.future for each in list(self._flights.values()) if not self.cancel(each.job.id)]
        wait([future for future in started if future], timeout)

    def _is_current(self, flight: Flight) -> bool:
        return self._flights.get(flight.job.id) is flight

    def _land(self, flight: Flight, future: Future[None]) -> None:
        if not future.cancelled():
            self._landed.append(flight)
            self.wake()

    def _remove(self, flight: Flight) -> None:
        del self._flights[flight.job.id]
        self._load[flight.job.user] -= 1

    def _note(self, flight: Flight, error: BaseException | None) -> None:
        now, job = time.monotonic(), flight.job
        before = self._histories.pop(job.id, _History())
        if error is None:
            # A write cannot be repeated, since it changes what the next plan starts from.
            if not any(isinstance(action, Write | Launch) for action in flight.actions) or _replaces(flight):
                self._histories[job.id] = _History(flight.actions, now)
            return
        # Losing one race with the portal is routine, and needs no pause.
        failures = before.failures + 1
        rest = (
            0.0
            if failures == 1 and isinstance(error, TryAgain)
            else min(0.1 * 2 ** min(failures, 16), LONGEST_REST)
        )
        complaint = before.complaint
        if isinstance(error, Outage):
            self.outages.note(error)
        elif str(error) != complaint and (failures >= 5 or not isinstance(error, TryAgain)):
            complaint, expected = str(error), isinstance(error, TryAgain | Refused | Invalid)
            log.warning(
                "a step failed and will be repeated: %s",
                error,
                exc_info=None if expected else error,
                extra=about(job),
            )
        self._histories[job.id] = _History((), now, failures, complaint, now + rest)


def _replaces(flight: Flight) -> bool:
    return any(isinstance(action, Launch) and action.only for action in flight.actions)


def _urgency(flight: Flight) -> int:
    status = flight.job.status
    after = next((each.after.status for each in reversed(flight.actions) if isinstance(each, Write)), status)
    if after is status and status in (Status.UNAPPROVED, Status.QUEUED):
        return COSMETIC if all(isinstance(action, Write) for action in flight.actions) else URGENT
    # What frees room, or tells of an end, goes ahead of what takes room.
    starting = after in LAUNCHED or (status is Status.UNAPPROVED and after is Status.QUEUED)
    return ORDINARY if starting else URGENT
