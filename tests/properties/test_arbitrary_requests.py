"""No request fails unexplained, stops the broker, or stores anything beyond the limits."""

import itertools
from collections import Counter
from contextlib import closing

import pytest
from grpc import StatusCode
from hypothesis import assume

from harness import BrokerThread, eventually, is_serving
from harness.protocol import open_channel
from properties import stock
from properties.caller import Caller
from properties.calls import sessions
from properties.field_values import NAME, STAMP
from properties.seeded import given_seeded
from wakeline_broker.access import Permission, Security, token_file
from wakeline_broker.core import machine

SCHEMAS = (f"example{n}" for n in itertools.count())
EXPLAINED = {
    StatusCode.OK,
    StatusCode.INVALID_ARGUMENT,
    StatusCode.NOT_FOUND,
    StatusCode.FAILED_PRECONDITION,
}


@pytest.fixture(autouse=True)
def _known_tokens(monkeypatch):
    """The requests are drawn before the leases that they name exist."""
    monkeypatch.setattr(machine, "stamp_at", lambda now: STAMP)


@pytest.fixture
def security(token, tmp_path):
    if not token:
        return Security()
    with token_file.editing(tmp_path / "tokens.json") as tokens:
        for name, queues in (("root", None), (token, [NAME, "default", "日" * 85])):
            tokens.append(token_file.Token(name, token_file.digest(name), list(Permission), queues))
    return Security(tmp_path / "tokens.json")


@pytest.fixture
def codes():
    codes = Counter()
    yield codes
    assert 4 * codes[StatusCode.OK] >= codes.total(), "too few requests got past validation"


@pytest.mark.parametrize("token", ["", "limited"], ids=["open", "with a limited token"])
@given_seeded(2, calls=sessions())
def test_arbitrary_requests_leave_the_broker_serving_and_its_store_valid(
    store_url, token, security, codes, calls
):
    assume(calls)
    broker = BrokerThread(store_url, lease=600, schema=next(SCHEMAS), security=security)
    health = broker.server.broker.runtime.health
    with closing(broker), open_channel(broker.address) as channel:
        caller, root = Caller(channel, token), Caller(channel, "root")
        stock.stock(caller)
        for call in calls:
            code, details, _ = caller.send(call)
            assert health.ready, f"{call} led to {health.fatal!r}"
            assert code in explanations(call, token, details), f"{call}: {details}"
            codes[code] += 1
        stock.fail_what_is_due(root, stock.read_everything(root))
        stock.run_a_plain_job(root)
        eventually(lambda: is_serving(broker.address))
        assert health.ready


def explanations(call, token, details):
    yield from EXPLAINED
    if "hold has closed" in (details or ""):  # Its `not_after` has passed.
        yield StatusCode.UNAVAILABLE
    if token:
        yield StatusCode.PERMISSION_DENIED
    if any(len(message) > 4 * 1024 * 1024 for message in call.messages):
        yield StatusCode.RESOURCE_EXHAUSTED
