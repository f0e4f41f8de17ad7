"""What the SDK refuses before it sends anything."""

import asyncio
import uuid

import pytest

from wakeline import App, BrokerUnavailable, Refused
from wakeline.client.workflows import builder

offline = App()
call = offline.call("step")


@pytest.mark.parametrize("parent", ["step", "", 7, None, call, [call]])
def test_a_parent_must_be_a_handle_or_an_id(parent):
    with pytest.raises(Refused, match=r"after holds .*handles or ids"):
        offline.call("child", after=[parent])


def test_parents_must_fit_their_limit_and_one_message():
    ids = [str(uuid.UUID(int=n)) for n in range(100_000)]
    with pytest.raises(Refused, match="100,001 parents, over the limit of 100,000"):
        offline.call("child", after=ids, after_end=uuid.uuid4())
    large = {"text": "x" * 1_000_000}
    with pytest.raises(Refused, match="fewer parents"):
        offline.call("child", large, after=ids)
    with pytest.raises(Refused, match="fewer parents"):
        offline.workflow("w").add(offline.call("child", large), after=ids)


def test_mistakes_are_refused_on_their_line_and_add_nothing():
    flow = offline.workflow("w")
    with pytest.raises(Refused, match="no steps"):
        flow.enqueue()
    flow.add(call, label="first")
    with pytest.raises(Refused, match="'first' is on another step"):
        flow.add(call, label="first")
    with pytest.raises(Refused, match="unique_key"):
        flow.add_many([call, offline.call("step", unique_key="k")])
    with pytest.raises(TypeError, match=r"write job\.call"):
        flow.add("step")
    with pytest.raises(Refused, match="200,001 steps"):
        flow.add_many([call] * builder.MAX_STEPS)
    assert "1 steps" in repr(flow)


def test_a_workflow_that_may_have_been_stored_cannot_grow(vacant_address):
    flow = App(vacant_address, patience=0).workflow("w")
    step = flow.add(call)
    with pytest.raises(BrokerUnavailable):
        asyncio.run(flow.aenqueue())
    with pytest.raises(Refused, match="cannot grow"):
        step.then(call)
