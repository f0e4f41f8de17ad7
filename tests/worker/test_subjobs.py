"""Owners and their subjobs in a real worker."""

import random
from contextlib import suppress

import pytest

from harness import eventually
from wakeline import Abort, JobCancelled, JobFailed, State, current_job


def test_owners_and_subjobs_share_one_slot_and_a_limit_of_one(durable_app, start_worker):
    durable_app.queue("default", concurrency=1)

    @durable_app.job("leaves")
    def leaves(depth: int) -> int:
        if depth == 0:
            return 1
        return sum(current_job().gather("halves", [leaves.call(depth - 1)] * 2))

    start_worker(durable_app, concurrency=1)

    assert leaves.enqueue(3).result() == 8


@pytest.mark.drill
def test_trees_that_are_cancelled_and_requeued_at_any_moment_end_right(durable_app, start_worker):
    app, rng, failed = durable_app, random.Random(1), set()

    @app.job("leaves")
    async def leaves(path: str) -> int:
        if len(path) < 4:
            calls = [leaves.call(path + digit) for digit in "012"]
            return sum(await current_job().agather("thirds", calls))
        if path.endswith("11") and path not in failed:
            failed.add(path)
            raise Abort("only once")
        return 1

    start_worker(app, concurrency=20)
    roots = [leaves.enqueue(letter) for letter in "abcdefgh"]
    for _ in range(60):
        root = rng.choice(roots)
        root.cancel()
        app.admin.requeue([each.id for each in rng.sample(roots, 2)])

    def finishes(root):
        with suppress(JobCancelled, JobFailed):
            return root.result() == 27
        app.admin.requeue([root.id])
        return False

    for root in roots:
        eventually(lambda root=root: finishes(root), "the tree")
    assert [job.state for job in app.admin.jobs()] == [State.SUCCEEDED] * 40 * len(roots)
