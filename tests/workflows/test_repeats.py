"""A workflow that is enqueued again under its idempotency key."""

import pytest

from wakeline import Refused


def graph(app, *, names="ab", parts=(1, 2), keys=(None, None), label="join", wait="after", at=0):
    flow = app.workflow("etl", idempotency_key="upload-17")
    heads = [flow.add(app.call(name, {"at": at})) for name in names]
    calls = (app.call("part", {"n": n}, key=key) for n, key in zip(parts, keys, strict=False))
    steps = heads[0].fan_out(calls)
    join = flow.add(app.call("join"), label=label, **{wait: steps})
    return flow, [*heads, *steps, join]


def test_another_graph_is_refused_and_changes_nothing(app):
    first = graph(app)[0].enqueue()
    others = [
        {"names": "ba"},
        {"names": "a"},
        {"names": "abc"},
        {"parts": (2, 1)},
        {"parts": (1, 3)},
        {"keys": ("x", None)},
        {"label": "other"},
        {"wait": "after_end"},
    ]
    for other in others:
        with pytest.raises(Refused, match=f"{first.id} is stored with another graph") as refused:
            graph(app, **other)[0].enqueue()
        assert refused.value.reason == "WRONG_STATE"
    assert len(list(app.admin.jobs())) == 5


def test_the_start_of_the_stored_graph_is_another_graph(app):
    graph(app)[0].enqueue()
    flow = app.workflow("etl", idempotency_key="upload-17")
    flow.add(app.call("a", {"at": 0}))
    with pytest.raises(Refused, match="it has 5 steps, not 1"):
        flow.enqueue()


def test_a_step_that_cannot_be_taken_for_another_keeps_its_first_arguments(app):
    graph(app, at=1)[0].enqueue()
    flow, steps = graph(app, at=2)

    assert flow.enqueue().duplicate
    assert [step.payload() for step in steps[:4]] == [{"at": 1}, {"at": 1}, {"n": 1}, {"n": 2}]


def test_parents_outside_count_only_where_they_tell_steps_apart(app):
    def send(*parents):
        flow = app.workflow("etl", idempotency_key=f"{len(parents)}")
        for parent in parents:
            flow.add(app.call("step"), after=parent)
        return flow.enqueue().duplicate

    a, b = app.enqueue("job"), app.enqueue("job")
    assert [send(a), send(b), send(a, b), send(a, b)] == [False, True, False, True]
    with pytest.raises(Refused, match="another graph"):
        send(b, a)


def test_a_difference_far_into_a_large_graph_is_found(app):
    def send(last):
        flow = app.workflow("etl", idempotency_key="large")
        flow.add_many(app.call("part", {"n": n}) for n in [*range(1200), last])
        return flow.enqueue().duplicate

    assert [send(0), send(0)] == [False, True]
    with pytest.raises(Refused, match="step 1,201"):
        send(1)
