"""What cannot travel as a header is refused where it is given, without a word of its value."""

import enum
import uuid
from contextvars import ContextVar, copy_context

import pytest

from wakeline import App, DefinitionError, Refused

LARGEST = {f"{n:02}": "é" * 31 for n in range(16)}
TRACE = {"traceparent": "p" * 491, "tracestate": "s" * 512}


class Tenant(enum.StrEnum):
    HUSH = "hush"


@pytest.mark.parametrize(
    ("headers", "words"),
    [
        ([("a", "hush")], "give a dict"),
        ({"": "hush"}, "non-empty"),
        ({1: "hush"}, "non-empty"),
        ({"a\n": "hush"}, "control characters"),
        ({"a" * 256: "hush"}, "limit of 255"),
        ({"a": b"hush"}, "'a' has the type bytes"),
        ({"a": None}, "'a' has the type NoneType"),
        ({"a": "hush\r\n"}, "'a' contains"),
        ({"a": "hush\ud800"}, "'a' contains"),
        (dict.fromkeys("abcdefghijklmnopq", "hush"), "17 items, over the limit of 16"),
        (LARGEST | {"07": "hush" + "é" * 30}, "1,026 bytes, over the limit of 1,024"),
        (TRACE | {"tracestate": "hush" * 129}, "over the limit of 1,024"),
    ],
)
def test_using_refuses_headers_that_the_broker_would(headers, words):
    with pytest.raises(Refused, match=words) as raised:
        App().job("job")(lambda: None).using(headers=headers)
    assert raised.value.field == "headers"
    assert "hush" not in str(raised.value)


def test_the_largest_headers_are_stored_beside_the_largest_trace(quick_broker, make_app):
    app, given = make_app(quick_broker.address), LARGEST | TRACE
    job = app.job("job")(lambda: None).using(headers=given)
    given.clear()
    assert job.enqueue().status().origin.headers == LARGEST | TRACE
    assert job.using(headers=None).enqueue().status().origin.headers == {}
    assert job.using(headers={"a": Tenant.HUSH}).enqueue().status().origin.headers == {"a": "hush"}


@pytest.mark.parametrize(
    ("value", "words"),
    [
        (7, r"'user' holds the type int.*str\(\.\.\.\)"),
        (uuid.UUID(int=1), "the type UUID"),
        (Tenant.HUSH, "the type Tenant"),
        (None, "default=None"),
        ("hush\n", "'user' contains"),
        ("hush" * 300, "shorten 'user'"),
    ],
)
def test_a_variable_that_would_not_arrive_as_it_is_fails_each_kind_of_enqueue(
    value, words, vacant_address, make_app
):
    user = ContextVar("user", default="nobody")
    app, context = make_app(vacant_address, propagate=[user]), copy_context()
    context.run(user.set, value)
    call, flow = app.call("job"), app.workflow("flow")
    flow.add(call)
    for enqueue in (lambda: app.submit(call), lambda: app.enqueue_many([call]), flow.enqueue):
        with pytest.raises(Exception, match=words) as raised:
            context.run(enqueue)
        assert isinstance(raised.value.__cause__ or raised.value, Refused)
        assert "hush" not in str(raised.value)


def test_variables_count_towards_the_limit_together_with_a_jobs_own(vacant_address, make_app):
    user, context = ContextVar("user"), copy_context()
    context.run(user.set, "")
    with pytest.raises(Refused, match=r"17 items.*counting propagated variables"):
        context.run(make_app(vacant_address, propagate=[user]).enqueue, "job", headers=LARGEST)


@pytest.mark.parametrize(
    ("propagate", "words"),
    [
        (ContextVar("a"), "give a list"),
        ("request_id", "give a list"),
        (["request_id"], "the ContextVar itself"),
        ([ContextVar("a"), ContextVar("a")], "two propagated variables are named 'a'"),
        ([ContextVar("traceparent")], "is for traces"),
    ],
)
def test_an_app_refuses_what_it_cannot_propagate(propagate, words):
    with pytest.raises(DefinitionError, match=words):
        App(propagate=propagate)
