"""Slips in setting an outbox up."""

from dataclasses import dataclass

import pytest

from wakeline import App, DefinitionError, Refused
from wakeline.entities import Change, Entities
from wakeline.outbox import JOBS_TOPIC, Envelope, SqlOutbox
from wakeline.outbox.jobs.envelopes import to_job
from wakeline.outbox.rabbitmq import RabbitMQConsumer, RabbitMQPublisher


@dataclass
class Order:
    id: int


@pytest.mark.parametrize("given", ["sqlite:///shop.db", SqlOutbox])
def test_a_url_or_a_class_is_no_outbox_and_no_publisher(given):
    with pytest.raises(DefinitionError, match=r"SqlOutbox\(URL\)"):
        App(outbox=given)
    for seam in ("outbox", "publisher"):
        with pytest.raises(DefinitionError, match=f"{seam} is a"):
            Entities(App(), **{seam: given})
        with pytest.raises(DefinitionError, match=f"{seam} is a"):
            Entities(App()).register(Order, "order", **{seam: given})


@pytest.mark.parametrize("url", ["127.0.0.1:1", "http://127.0.0.1:1", "amqp://127.0.0.1:port"])
def test_rabbitmq_needs_an_amqp_url(url):
    with pytest.raises(Refused, match="amqp://"):
        RabbitMQPublisher(url)
    with pytest.raises(Refused, match="amqp://"):
        RabbitMQConsumer(url, "orders", "billing")


async def test_an_envelope_with_no_id_is_refused_unsent():
    publisher = RabbitMQPublisher("amqp://127.0.0.1:1")
    assert "no id" in (await publisher.publish([Envelope(topic="a", type="t", payload=b"")]))[""]


@pytest.mark.parametrize("text", ["5 minutes", "[5]"])
def test_a_bad_header_is_told_its_form(text):
    envelope = Envelope(topic=JOBS_TOPIC, type="a", payload=b"", headers={"delay_seconds": text})
    with pytest.raises(ValueError, match=r"delay_seconds is '.*'; write a number of seconds$"):
        to_job(envelope, "default")


def test_a_handler_needs_no_parentheses():
    orders = Entities(App()).register(Order, "order")

    @orders.handler
    def changed(change: Change[Order]) -> None: ...

    assert orders.function is changed
