"""The mix of jobs, and what their owners do to them."""

from dataclasses import dataclass

QUOTAS = {"vision": 12, "speech": 8}


@dataclass(frozen=True)
class Script:
    id: str
    vc: str
    user: str
    params: dict
    # How long each attempt runs; None is for ever.
    seconds: float | None
    exit_code: int
    # Seconds into the run, and `submit`, `pause`, `resume` or `kill`.
    moves: list

    @property
    def decider(self):
        return f"{self.id}-ps0" if self.params["jobtrainingtype"] == "PSDistJob" else self.id


def script(random, number, arrival, users):
    [kind] = random.choices(["RegularJob", "PSDistJob", "InferenceJob"], [75, 17, 8])
    params = {
        "jobtrainingtype": kind,
        "resourcegpu": random.choice([0, 1, 1, 2, 4] if kind == "RegularJob" else [1, 2]),
        "preemptionAllowed": random.random() < 0.2,
        "retryOnFailure": int(random.random() < 0.2),
    } | ({"numps": 1, "numpsworker": 2} if kind == "PSDistJob" else {})
    endless = kind == "InferenceJob" or random.random() < 0.08
    moves = [(arrival, "submit")]
    if random.random() < 0.15:
        paused = arrival + random.uniform(0, 4)
        moves += [(paused, "pause"), (paused + random.uniform(0.2, 4), "resume")]
    if endless or random.random() < 0.08:
        moves.append((arrival + random.uniform(0, 8), "kill"))
    seconds = None if endless else random.uniform(0.1, 3)
    vc, exit_code = random.choice(list(QUOTAS)), 3 * (random.random() < 0.12)
    return Script(f"job-{number:04}", vc, random.choice(users), params, seconds, exit_code, moves)


def scripts(random, count, seconds, users):
    return [script(random, number, number * seconds / count, users) for number in range(count)]
