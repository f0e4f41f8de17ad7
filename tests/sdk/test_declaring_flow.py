from datetime import timedelta, timezone

import pytest

from wakeline import App, DefinitionError, Rate, Refused
from wakeline.client.declarations import declare

CALL = App().call("job")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"cron": "61 * * * *"}, "bad minute"),
        ({"cron": "@daily", "timezone": "Mars/Olympus"}, "IANA"),
        ({"cron": "@daily", "timezone": timezone(timedelta(hours=2))}, "give its name"),
        ({}, "cron expression"),
        ({"cron": "@daily", "every": 5}, "keep one"),
        ({"every": 0}, "at least 0.1 s"),
        ({"every": 5, "timezone": "UTC"}, "no timezone"),
        ({"every": 5, "missed": "all"}, "'coalesce' or 'skip'"),
        ({"every": 5, "call": print}, "job.call"),
        ({"every": 5, "call": App().call("job", delay=1)}, "sets delay"),
        ({"every": 5, "call": App().call("job", idempotency_key="k")}, "sets idempotency_key"),
    ],
)
def test_a_bad_schedule_is_refused_where_it_is_declared(arguments, cause):
    with pytest.raises(DefinitionError, match=f"schedule 'nightly': .*{cause}"):
        App().schedule("nightly", **{"call": CALL} | arguments)


@pytest.mark.parametrize(
    ("mistake", "field"),
    [
        (lambda: App().queue("q", concurrency=0), "concurrency"),
        (lambda: App().queue("q", per_key=True), "per_key"),
        (lambda: App().queue("q", rate=10), "rate"),
        (lambda: Rate(0.5), "count"),
        (lambda: Rate(1, per=0), "per"),
        (lambda: App().call("job", unique_while="ever"), "unique_while"),
    ],
)
def test_a_bad_limit_is_refused_by_name(mistake, field):
    with pytest.raises(Refused) as caught:
        mistake()
    assert caught.value.field == field


def test_included_apps_may_repeat_a_queue_but_not_contradict_it_or_reuse_a_schedule_id():
    app, part = App(), App()
    for each in (app, part):
        each.queue("q", concurrency=2)
    part.schedule("nightly", "@daily", CALL)
    app.include(part)
    with pytest.raises(DefinitionError, match="different limits"):
        app.queue("q", concurrency=3)
    with pytest.raises(DefinitionError, match="used twice"):
        app.schedule("nightly", "@hourly", CALL)


def test_schedules_that_exceed_one_message_together_are_all_declared(app):
    for name in "abc":
        app.schedule(name, "@yearly", app.call("job", {"text": "x" * 2_000_000}))
    declare(app.connection, app.registry)
    assert [schedule.id for schedule in app.admin.schedules()] == ["a", "b", "c"]


def test_an_app_declares_at_most_a_thousand_schedules_but_more_queues(app):
    for number in range(1000):
        app.schedule(f"s{number}", every=3600, call=CALL)
    with pytest.raises(DefinitionError, match="limit of 1,000"):
        app.schedule("one more", every=3600, call=CALL)

    many = App()
    for number in range(1001):
        many.queue(f"q{number}", concurrency=1)
    declare(app.connection, many.registry)
    assert len(list(app.admin.queues())) == 1001


def test_one_call_where_a_workflow_takes_several_is_explained(app):
    step = app.workflow("flow").add(app.call("first"))
    with pytest.raises(TypeError, match="put it in a list"):
        step.fan_out(app.call("second"))
