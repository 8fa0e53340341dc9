import queue
import threading

from jobmanager.loop.rounds import Rounds

NEVER = 10_000.0


def test_each_item_is_visited_until_it_is_dropped():
    visits, go_on = queue.Queue(), threading.Semaphore(0)

    def visit(item, waited):
        visits.put(item)
        go_on.acquire()
        return NEVER if item == "quiet" else 0.0

    def next_visit():
        go_on.release()
        return visits.get(timeout=30)

    rounds = Rounds("test", visit, first_after=0.0, threads=1)
    rounds.track("a", {"": "lively"})
    assert visits.get(timeout=30) == "lively"
    rounds.track("b", {"": "quiet"})
    rounds.track("c", {"": "dropped while it waits"})
    rounds.track("c", {})
    assert [next_visit() for _ in range(3)] == ["quiet", "lively", "lively"]

    # The same item keeps its turn; one that is replaced during its visit does not come back.
    rounds.track("b", {"": "quiet"})
    rounds.track("a", {"": "changed"})
    assert [next_visit() for _ in range(2)] == ["changed", "changed"]
    assert len(rounds) == 1
