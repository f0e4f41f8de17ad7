import asyncio
import contextlib
import threading
from contextvars import ContextVar
from dataclasses import dataclass
from decimal import Decimal

import pytest
from google.protobuf.type_pb2 import Field

from harness import PATIENCE, aeventually
from wakeline import App, DefinitionError, Refused, Retry, current_job
from wakeline.entities import Entities
from wakeline.outbox import MemoryOutbox, MemoryPublisher, Relay, WakelinePublisher


@dataclass
class Price:
    id: str
    amount: Decimal


def track(entity_type, *entities, kind="insert"):
    with entity_type.outbox.transaction() as transaction:
        return [entity_type.track(transaction, kind, entity) for entity in entities]


@pytest.fixture
def entities():
    return Entities(App(), outbox=MemoryOutbox())


@pytest.mark.parametrize("publisher", [None, MemoryPublisher()], ids=["job", "envelope"])
@pytest.mark.parametrize(
    ("serializer", "compressor"), [("json", "none"), ("msgpack", "zstd"), ("protobuf", "gzip")]
)
async def test_a_change_is_read_by_the_codec_that_wrote_it(
    entities, publisher, serializer, compressor
):
    prices = entities.register(
        Price, "price", publisher=publisher, serializer=serializer, compressor=compressor
    )
    [id] = track(prices, price := Price("é\n" * 200, Decimal("1.10")), kind="delete")
    envelope = (await prices.outbox.get(id)).envelope
    change = Entities(App()).register(Price, "price").read(envelope)
    assert (change.entity_type, change.id, change.kind) == ("price", price.id, "delete")
    assert (change.state, change.time, change.change_id) == (price, envelope.time, id)
    assert len(envelope.key) <= 255


async def test_a_type_overrides_only_the_defaults_that_it_names():
    app, shared, own, publisher = App(), MemoryOutbox(), MemoryOutbox(), MemoryPublisher()
    entities = Entities(app, outbox=shared, publisher=publisher, compressor="gzip")
    prices = entities.register(Price, "price", publisher=WakelinePublisher(app))
    fields = entities.register(Field, "field", key="number", outbox=own, serializer="protobuf")
    track(prices, Price("a", Decimal(1)))
    track(fields, field := Field(number=3, name="size"))
    await Relay(own, entities.routes(own)).drain()
    [sent], [waiting] = publisher.published, await shared.unpublished(9)
    assert (sent.content_type, sent.encoding) == ("application/protobuf", "gzip")
    assert (sent.type, sent.key, fields.read(sent).state) == ("field.insert", "field/3", field)
    assert waiting.envelope.type == "price.changed"


@pytest.mark.parametrize(
    ("kind", "entity", "complaint"),
    [
        ("upsert", Price("a", Decimal(1)), "use insert, update or delete"),
        ("insert", {"id": "a"}, "give a Price"),
        ("insert", Price(None, Decimal(1)), "id is None"),
        ("insert", Price("a", "cheap"), "would not arrive.*amount"),
        ("insert", Price("a" * 2**21, Decimal(1)), "over the limit of 2,097,152"),
    ],
)
def test_a_change_that_could_not_be_delivered_is_refused(entities, kind, entity, complaint):
    with pytest.raises(Refused, match=complaint):
        track(entities.register(Price, "price"), entity, kind=kind)


def test_a_key_that_the_entity_lacks_is_named(entities):
    with pytest.raises(Refused, match=r"has no 'sku'.*key="):
        track(entities.register(Price, "price", key="sku"), Price("a", Decimal(1)))


def test_declarations_that_cannot_work_fail_at_once(entities):
    prices = entities.register(Price, "price")
    with pytest.raises(DefinitionError, match="must take one argument"):
        prices.handler()(lambda: None)
    prices.handler()(print)
    with pytest.raises(DefinitionError, match="has a handler already"):
        prices.handler()(print)
    with pytest.raises(DefinitionError, match="registered twice"):
        entities.register(Price, "price")
    with pytest.raises(DefinitionError, match="give a dataclass"):
        entities.register(dict, "dict")
    for field in ("outbox", "publisher"):
        with pytest.raises(DefinitionError, match=f"{field} is a string"):
            entities.register(Price, "by-url", **{field: "a://url"})
    prices.app.queue("loose", concurrency=2)
    with pytest.raises(DefinitionError, match="ordered=True"):
        entities.register(Price, "other", queue="loose")


async def test_a_consumer_passes_a_failed_change_only_with_on_failure(entities, running):
    publisher, seen, given_up, scope = MemoryPublisher(), [], [], threading.local()
    prices = entities.register(Price, "price", publisher=publisher)

    @prices.app.scope
    @contextlib.contextmanager
    def mark():
        scope.entered = True
        yield

    @prices.handler(retry=Retry(attempts=2, backoff=0.001))
    def record(change):
        seen.append((change.id, scope.entered))
        1 / change.state.amount

    bad, _ = track(prices, Price("bad", Decimal(0)), Price("good", Decimal(1)))
    await Relay(prices.outbox, entities.routes()).drain()
    with pytest.raises(ZeroDivisionError):
        await entities.consume(publisher.consumer("price"))
    consuming = entities.consume(
        publisher.consumer("price"), on_failure=lambda envelope, _: given_up.append(envelope.id)
    )
    async with running(consuming):
        await aeventually(lambda: len(seen) == 5)
    assert seen == [("bad", True)] * 4 + [("good", True)]
    assert given_up == [bad]


@pytest.mark.parametrize("cleanup_fails", [False, True])
async def test_a_consumer_stops_though_its_handler_absorbs_the_cancel(entities, cleanup_fails):
    publisher, started = MemoryPublisher(), asyncio.Event()
    prices = entities.register(Price, "price", publisher=publisher)

    @prices.handler()
    async def absorb(change):
        started.set()
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            if cleanup_fails:
                raise OSError from None

    track(prices, Price("a", Decimal(1)))
    await Relay(prices.outbox, entities.routes()).drain()
    consuming = asyncio.create_task(entities.consume(publisher.consumer("price")))
    await started.wait()
    consuming.cancel()
    await asyncio.wait([consuming], timeout=PATIENCE)
    assert consuming.cancelled()


async def test_a_consumed_change_sees_no_variable_of_the_one_before(entities, running):
    publisher, tenant, seen = MemoryPublisher(), ContextVar("tenant"), []
    prices = entities.register(Price, "price", publisher=publisher)

    @prices.handler()
    async def record(change):
        seen.append(tenant.get("nobody"))
        tenant.set(change.id)

    track(prices, Price("a", Decimal(1)), Price("b", Decimal(1)))
    await Relay(prices.outbox, entities.routes()).drain()
    async with running(entities.consume(publisher.consumer("price"))):
        await aeventually(lambda: len(seen) == 2)
    assert seen == ["nobody"] * 2


async def test_a_consumed_change_has_the_variables_that_were_set_where_it_was_tracked(running):
    publisher, user, seen = MemoryPublisher(), ContextVar("user", default=None), []
    entities = Entities(App(propagate=[user]), outbox=MemoryOutbox())
    prices = entities.register(Price, "price", publisher=publisher)

    @prices.handler(retry=Retry(attempts=2, backoff=0))
    def record(change):
        job = current_job()
        seen.append((user.get(), job.headers, job.is_last_attempt, job.enqueued_at.date()))
        assert job.attempt == 2

    for value in ("zoë", None):
        user.set(value)
        track(prices, Price("a", Decimal(1)))
    user.set("the consumer's")
    await Relay(prices.outbox, entities.routes()).drain()
    async with running(entities.consume(publisher.consumer("price"))):
        await aeventually(lambda: len(seen) == 4)
    assert seen == [
        (*sent, last, envelope.time.date())
        for sent, envelope in zip(
            [("zoë", {"user": "zoë"}), (None, {})], publisher.published, strict=True
        )
        for last in (False, True)
    ]
