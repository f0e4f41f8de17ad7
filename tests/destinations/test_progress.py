"""What a relay and a forwarder keep of a batch that fails, and how they start."""

import asyncio
import base64
import collections
import contextlib
import ssl
import time
import uuid
from email.utils import formatdate

import pytest

from harness import PATIENCE, aeventually
from harness.certificates import certify
from wakeline import BrokerUnavailable
from wakeline.outbox import (
    Consumer,
    DestinationUnavailable,
    Envelope,
    MemoryOutbox,
    MemoryPublisher,
    Relay,
    WakelinePublisher,
    WrongDestination,
)
from wakeline.outbox.external.pace import seconds_to_wait
from wakeline.outbox.forwarder import Forwarder
from wakeline.outbox.publisher_contract import FaultContract
from wakeline.outbox.webhook import WebhookPublisher

SECRET = f"whsec_{base64.b64encode(bytes(24)).decode()}"
MAX_BYTES = 1_000


def envelopes(count, keys=7):
    return [
        Envelope(topic="t", type="t", payload=b"", key=str(n % keys), id=str(n))
        for n in range(count)
    ]


def holding(sent):
    outbox = MemoryOutbox()
    with outbox.transaction() as transaction:
        outbox.write(transaction, sent)
    return outbox


@pytest.fixture
async def start():
    tasks = []
    yield lambda coroutine: tasks.append(asyncio.create_task(coroutine)) or tasks[-1]
    for task in tasks:
        task.cancel()
        await asyncio.wait([task])


@pytest.fixture
async def webhook():
    """Makes a publisher to a receiver. `answer` maps an id to a status and a Retry-After."""

    async def make(answer, tls=None, kept=None, **options):
        async def serve(reader, writer):
            with contextlib.closing(writer), contextlib.suppress(EOFError, OSError):
                while True:
                    head = (await reader.readuntil(b"\r\n\r\n")).decode()
                    id = head.partition("webhook-id: ")[2].split()[0]
                    size = int(head.lower().partition("content-length: ")[2].split()[0])
                    await reader.readexactly(size)
                    status, pause = (413, None) if size > MAX_BYTES else answer(id)
                    if status == 204 and kept:
                        await kept(id)
                    requests.append((status, id))
                    extra = "" if pause is None else f"retry-after: {pause}\r\n"
                    writer.write(
                        f"HTTP/1.1 {status} X\r\n{extra}content-length: 0\r\n\r\n".encode()
                    )

        requests = []
        server = await asyncio.start_server(serve, "127.0.0.1", 0, ssl=tls)
        stack.callback(server.close)
        url = f"http{'s' if tls else ''}://127.0.0.1:{server.sockets[0].getsockname()[1]}/"
        publisher = WebhookPublisher(url, SECRET, **options)
        stack.push_async_callback(publisher.close)
        return publisher, requests

    async with contextlib.AsyncExitStack() as stack:
        yield make


class TestWebhook(FaultContract):
    @pytest.fixture
    def received(self):
        return MemoryPublisher()

    @pytest.fixture
    def failing(self):
        return set()

    @pytest.fixture
    async def publisher(self, webhook, received, failing, topic):
        def keep(id):
            return received.publish([Envelope(topic=topic, type="", payload=b"", id=id)])

        return (await webhook(lambda id: (500 if id in failing else 204, None), kept=keep))[0]

    @pytest.fixture
    def make_consumer(self, received):
        return received.consumer

    @pytest.fixture
    def unacceptable(self, topic):
        return [Envelope(topic=topic, type="t", payload=bytes(MAX_BYTES + 1), id="large")]

    @pytest.fixture
    def outage(self, failing):
        @contextlib.asynccontextmanager
        async def failing_at(envelope):
            failing.add(envelope.id)
            yield
            failing.clear()

        return failing_at


class EnqueuedJobs(Consumer):
    """Each job at a broker, oldest first, as an envelope with its id."""

    def __init__(self, app):
        self.app = app

    async def initialise(self):
        self.before = {job.id async for job in self.app.admin.jobs()}

    async def __aiter__(self):
        for job in reversed([job async for job in self.app.admin.jobs()]):
            if job.id not in self.before:
                yield Envelope(topic="", type=job.name, payload=b"", id=job.id)


class TestWakeline(FaultContract):
    @pytest.fixture
    def app(self, quick_broker, make_app):
        return make_app(quick_broker.address)

    @pytest.fixture
    def publisher(self, app):
        return WakelinePublisher(app)

    @pytest.fixture
    def make_consumer(self, app):
        return lambda topic, group: EnqueuedJobs(app)

    @pytest.fixture
    def unacceptable(self, topic):
        """The publisher can tell of the first, and only the broker of the second."""
        return [
            Envelope(topic=topic, type="t", payload=b"", id=str(uuid.uuid4()), headers=headers)
            for headers in ({"priority": "high"}, {"after": f'["{uuid.uuid4()}"]'})
        ]

    @pytest.fixture
    def outage(self, publisher, monkeypatch):
        """The broker stores the jobs, and its answer is lost."""

        async def enqueue(request):
            await WakelinePublisher.enqueue(publisher, request)
            raise BrokerUnavailable("the connection broke")

        @contextlib.asynccontextmanager
        async def failing_at(_):
            with monkeypatch.context() as patch:
                patch.setattr(publisher, "enqueue", enqueue)
                yield

        return failing_at


@pytest.mark.drill
@pytest.mark.parametrize(
    ("status", "pause", "allowed", "seconds", "backlog"),
    [(429, 1, 20, 1, 300), (429, None, 1, 0.05, 100), (503, None, 1, 0.05, 100)],
)
async def test_a_receiver_that_allows_20_a_second_gets_a_backlog_once_and_in_order(
    webhook, start, status, pause, allowed, seconds, backlog
):
    recent = collections.deque([float("-inf")], maxlen=allowed)

    def limited(_):
        if len(recent) == allowed and time.monotonic() - recent[0] < seconds:
            return status, pause
        recent.append(time.monotonic())
        return 204, None

    publisher, requests = await webhook(limited)
    outbox = holding(sent := envelopes(backlog))
    start(Relay(outbox, publisher).run())

    async def is_empty():
        return not await outbox.pending_count()

    await aeventually(is_empty, timeout=55)
    taken = [int(id) for status, id in requests if status == 204]
    assert sorted(taken, key=lambda n: n % 7) == sorted(range(len(sent)), key=lambda n: n % 7)
    assert len(requests) < 1.5 * len(sent)


@pytest.mark.parametrize("status", [429, 503])
async def test_a_webhook_sends_nothing_during_the_pause_that_it_was_asked_for(webhook, status):
    publisher, requests = await webhook(lambda id: (204, None) if id == "0" else (status, 600))
    sent = envelopes(3, keys=1)
    for batch, confirmed in ((sent, ["0"]), (sent[1:], [])):
        with pytest.raises(DestinationUnavailable) as raised:
            await publisher.publish(batch)
        assert raised.value.confirmed == confirmed
        assert 0 < raised.value.retry_after <= 600
    assert requests == [(204, "0"), (status, "1")]


def test_retry_after_is_seconds_or_a_date_and_never_over_an_hour():
    tomorrow, yesterday = (formatdate(time.time() + n, usegmt=True) for n in (86_400, -86_400))
    headers = ["2", "0.5", tomorrow, "inf", yesterday, "-1", "nan", "soon", ""]
    assert list(map(seconds_to_wait, headers)) == [2, 0.5, 3_600, 3_600, 0, 0, 0, 0, 0]


async def test_no_publisher_pauses_a_relay_for_over_an_hour(start, monkeypatch):
    monkeypatch.setattr("wakeline.outbox.external.errors.LONGEST_PAUSE", 0.01, raising=False)
    faults = [float("inf"), time.time()]

    class Mistaken(MemoryPublisher):
        async def publish(self, envelopes):
            if faults:
                raise DestinationUnavailable(retry_after=faults.pop())
            return await super().publish(envelopes)

    start(Relay(holding(envelopes(1)), publisher := Mistaken()).run())
    await aeventually(lambda: publisher.published)


async def test_a_relay_keeps_what_was_settled_before_an_outage(webhook):
    publisher, _ = await webhook(lambda id: ({"1": 413, "3": 500}.get(id, 204), None))
    outbox = holding(sent := envelopes(5, keys=1))
    with pytest.raises(DestinationUnavailable, match="500"):
        await Relay(outbox, publisher).drain()
    states = await states_of(outbox, sent)
    assert states == ["published", "set_aside", "published", "pending", "pending"]


@pytest.mark.parametrize("kind", ["wraps", "extends"])
async def test_what_one_of_a_publishers_destinations_confirmed_still_reaches_the_other(
    webhook, kind
):
    failing = {"2"}
    first, _ = await webhook(lambda id: (500 if id in failing else 204, None))
    second = MemoryPublisher()

    class Both(WebhookPublisher):
        async def publish(self, envelopes):
            await (first if kind == "wraps" else super()).publish(envelopes)
            return await second.publish(envelopes)

    async with contextlib.AsyncExitStack() as stack:
        stack.push_async_callback((both := Both(str(first._url), SECRET)).close)
        relay = Relay(holding(sent := envelopes(4, keys=1)), both)
        with pytest.raises(DestinationUnavailable):
            await relay.drain()
        failing.clear()
        await relay.drain()
    assert [each.id for each in second.published] == [each.id for each in sent]


async def states_of(outbox, sent):
    return [(await outbox.get(each.id)).state for each in sent]


@pytest.mark.parametrize("status", [400, 403, 404, 410, 422])
async def test_one_envelope_that_a_receiver_always_rejects_holds_up_nothing(webhook, status):
    publisher, requests = await webhook(lambda id: (status if id == "1" else 204, None))
    outbox = holding(sent := envelopes(4, keys=1))
    await Relay(outbox, publisher).drain()
    assert await states_of(outbox, sent) == ["published", "set_aside", "published", "published"]
    assert list(dict.fromkeys(id for status, id in requests if status == 204)) == ["0", "2", "3"]


@pytest.mark.parametrize(("taken", "keys"), [(0, 1), (1, 1), (1, 3)])
async def test_a_receiver_that_rejects_everything_is_down_and_loses_nothing(webhook, taken, keys):
    publisher, requests = await webhook(lambda _: (204 if len(requests) < taken else 400, None))
    with pytest.raises(DestinationUnavailable, match="400") as raised:
        await publisher.publish(envelopes(3, keys))
    assert (len(raised.value.confirmed), raised.value.refused) == (taken, {})


async def test_a_receiver_with_one_bad_server_of_two_is_refused_nothing(webhook):
    publisher, requests = await webhook(lambda _: (404 if len(requests) % 2 else 204, None))
    assert await publisher.publish(envelopes(4, keys=1)) == {}


@pytest.mark.parametrize(("status", "hint"), [(500, "422"), (308, "redirect")])
async def test_an_outage_names_the_envelope_that_met_it_and_the_way_out(webhook, status, hint):
    publisher, _ = await webhook(lambda id: (status if id == "1" else 204, None))
    with pytest.raises(DestinationUnavailable, match=f"{status} to envelope 1.*{hint}"):
        await publisher.publish(envelopes(3))


async def test_an_outage_names_the_envelope_that_got_no_answer(webhook):
    over = asyncio.Event()
    publisher, _ = await webhook(lambda _: (204, None), kept=lambda _: over.wait(), timeout=0.05)
    with pytest.raises(DestinationUnavailable, match=r"not answer envelope 0 within 0\.05 s"):
        await publisher.publish(envelopes(1))
    over.set()


async def test_a_forwarder_repeats_nothing_after_a_refusal_or_an_outage(
    quick_broker, make_app, start
):
    class Fussy(MemoryPublisher):
        async def publish(self, envelopes):
            await super().publish(taken := envelopes[:4])
            refused = {taken[0].id: "no"}
            if len(envelopes) > len(taken):
                raise DestinationUnavailable(confirmed=[e.id for e in taken[1:]], refused=refused)
            return refused

    app = make_app(quick_broker.address)
    ids = [each.id for each in app.enqueue_many(app.call("job") for _ in range(12))]
    start(Forwarder(app, "out", publisher := Fussy(), from_start=True).run())
    await aeventually(lambda: [each.lag for each in app.admin.observers()] == [0])
    assert sorted(each.key for each in publisher.published) == sorted(ids)


@pytest.fixture(params=["relay", "forwarder"])
def run(request, make_app):
    """Runs either one, with one envelope to send."""
    if request.param == "relay":
        return lambda publisher: Relay(holding(envelopes(1)), {"t": publisher}).run()
    app = make_app(request.getfixturevalue("quick_broker").address)
    app.enqueue("job")
    return lambda publisher: Forwarder(app, "out", publisher, topic="t", from_start=True).run()


async def test_an_outage_at_the_start_is_waited_out_before_anything_is_sent(run, start):
    faults, checks = [OSError(), DestinationUnavailable("down")], []

    class Slow(MemoryPublisher):
        async def ensure_destination(self, topics):
            checks.append((list(topics), list(self.published)))
            if faults:
                raise faults.pop()

    start(run(publisher := Slow()))
    await aeventually(lambda: publisher.published)
    assert checks == [(["t"], [])] * 3


async def test_a_destination_that_comes_up_wrong_much_later_ends_no_relay(start, monkeypatch):
    monkeypatch.setattr("wakeline.outbox.delivery._STARTING_SECONDS", 0.01, raising=False)
    faults = [WrongDestination("a default certificate"), *[DestinationUnavailable("down")] * 3]

    class Late(MemoryPublisher):
        async def ensure_destination(self, topics):
            if faults:
                raise faults.pop()

    relay = start(Relay(holding(envelopes(1)), {"t": (late := Late())}).run())
    await aeventually(lambda: late.published or relay.done())
    assert not relay.done()


async def test_an_outage_at_the_start_shows_in_the_relays_figures(start):
    class Down(MemoryPublisher):
        async def ensure_destination(self, topics):
            raise DestinationUnavailable("down")

    start((relay := Relay(MemoryOutbox(), {"t": Down()})).run())
    await aeventually(lambda: relay.stats["t"].failing_since is not None)


async def test_a_publisher_needs_no_start_up_step(run, start):
    class Plain:
        publish = (kept := MemoryPublisher()).publish

    start(run(Plain()))
    await aeventually(lambda: Plain.kept.published)


@pytest.fixture
def tls(tmp_path):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*certify(tmp_path, "server"))
    return context


async def test_a_webhook_with_an_unknown_certificate_ends_the_run_at_once(run, webhook, tls):
    publisher, _ = await webhook(lambda _: (204, None), tls)
    async with asyncio.timeout(PATIENCE):
        with pytest.raises(WrongDestination, match="certificate verify failed"):
            await run(publisher)


async def test_a_webhook_with_a_trusted_certificate_gets_only_its_envelopes(
    webhook, tls, start, tmp_path, monkeypatch
):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "server.pem"))
    publisher, requests = await webhook(lambda _: (204, None), tls)
    start(Relay(holding(envelopes(1)), publisher).run())
    await aeventually(lambda: requests == [(204, "0")])
