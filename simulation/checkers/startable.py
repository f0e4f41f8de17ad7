"""Which jobs a worker could start, and since when."""

from collections import Counter

from simulation.events import Commit
from simulation.system.mirror import Mirror
from wakeline_broker.contract import TERMINAL, Queue, State


class Startable:
    """It leaves a job out where that is hard to say: under a rate, or in an ordered key's line."""

    def __init__(self, mirror: Mirror) -> None:
        self._mirror = mirror
        self.since: dict[int, float] = {}
        """By seq, the time from which nothing has held the job back. It may be yet to come."""

    def update(self, commit: Commit, now: float) -> None:
        if commit.transitions or commit.queues or commit.journals:
            self._work_out({queue.name for _, queue in commit.queues}, now)

    def start_afresh(self, now: float) -> None:
        self.since = {}
        self._work_out(set(), now)

    def _work_out(self, changed: set[str], now: float) -> None:
        jobs = [job for job in self._mirror.jobs.values() if job.state not in TERMINAL]
        running = [(job.queue, job.key) for job in jobs if job.state is State.LEASED]
        in_queue, in_key = Counter(queue for queue, _ in running), Counter(running)
        lines = Counter((job.queue, job.key) for job in jobs)
        before, self.since = self.since, {}
        for job in jobs:
            if job.state is not State.SCHEDULED or job.due_at is None:
                continue
            queue = self._mirror.queues.get(job.queue) or Queue(job.queue)
            limits, key = queue.limits, (job.queue, job.key)
            full = limits.concurrency and in_queue[job.queue] >= limits.concurrency
            key_full = job.key and limits.per_key and in_key[key] >= limits.per_key
            in_line = job.key and limits.ordered and lines[key] > 1
            if not (limits.rate or full or key_full or in_line):
                free_at = now if job.queue in changed else before.get(job.seq, now)
                self.since[job.seq] = max(free_at, job.due_at, queue.paused_until)
