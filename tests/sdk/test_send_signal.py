import asyncio
import uuid
from dataclasses import dataclass

import pytest

from wakeline import JobNotFound, Refused
from wakeline.v1.journal_pb2 import ListSignalsRequest
from wakeline.v1.types_pb2 import Progress
from wakeline_broker.core.refusal import Cause, Refusal


@dataclass
class Verdict:
    by: str


def sent(app, handle):
    listed = app.connection.stubs.journal.ListSignals(ListSignalsRequest(job_id=handle.id))
    return [(each.name, each.value.data) for each in listed.signals]


def test_signals_are_kept_in_order_and_bad_ones_are_refused(quick_broker, make_app):
    app = make_app(quick_broker.address)
    handle, message = app.enqueue("work"), Progress(fraction=0.5)
    handle.send_signal("approved", Verdict("ana"))
    asyncio.run(handle.asend_signal("go"))
    handle.send_signal("progress", message)
    for name, value, reason in (
        ("", 1, "non-empty"),
        ("go", object(), "cannot encode the signal"),
        ("go", float("nan"), "cannot encode the signal"),
        ("go", "x" * 2**21, "over the limit"),
    ):
        with pytest.raises(Refused, match=reason):
            handle.send_signal(name, value)
    handle.cancel()
    with pytest.raises(Refused, match="has ended"):
        handle.send_signal("go")
    with pytest.raises(JobNotFound):
        app.handle(uuid.uuid4()).send_signal("go")
    assert sent(app, handle) == [
        ("approved", b'{"by":"ana"}'),
        ("go", b"null"),
        ("progress", message.SerializeToString()),
    ]


def test_a_signal_whose_answer_is_lost_is_stored_once(quick_broker, make_app, monkeypatch):
    app, journals, copies = make_app(quick_broker.address), quick_broker.server.broker.journals, []
    send = journals.send

    async def lose_the_first_answer(signal):
        copies.append(await send(signal))
        if len(copies) == 1:
            raise Refusal(Cause.STORE_UNAVAILABLE, "the commit's answer was lost")
        return copies[-1]

    monkeypatch.setattr(journals, "send", lose_the_first_answer)
    handle = app.enqueue("work")
    handle.send_signal("go", 1)
    assert (len(copies), sent(app, handle)) == (2, [("go", b"1")])
