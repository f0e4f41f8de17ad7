"""Makes the publisher that a URL names, importing only that one's library."""

import ssl
from typing import Any
from urllib.parse import SplitResult, parse_qsl, unquote

from wakeline.errors import Refused
from wakeline.outbox.external.urls import FORMS, split_destination
from wakeline.outbox.protocols import Publisher


def publisher_for(url: str, *, webhook_secret: str = "") -> Publisher:
    """No error quotes the URL, which may hold a password."""
    parts = split_destination(url)
    if parts.scheme in ("kafka", "kafkas"):
        from wakeline.outbox.kafka import KafkaPublisher

        return KafkaPublisher(parts.netloc.rpartition("@")[2], **_kafka_security(parts))
    if parts.scheme in ("amqp", "amqps"):
        from wakeline.outbox.rabbitmq import RabbitMQPublisher

        return RabbitMQPublisher(url)
    if parts.scheme in ("http", "https"):
        from wakeline.outbox.webhook import WebhookPublisher

        return WebhookPublisher(url, webhook_secret)
    raise Refused(f"the destination's scheme is unknown; write {FORMS}", field="destination")


def _tls_context(query: dict[str, str]) -> ssl.SSLContext:
    """The parameters have the names that an amqps:// URL gives them."""
    try:
        context = ssl.create_default_context(cafile=query.get("cafile"))
        if "certfile" in query:
            context.load_cert_chain(query["certfile"], query.get("keyfile"))
    except OSError as error:
        message = f"the destination's cafile, certfile or keyfile cannot be read: {error}"
        raise Refused(message, field="destination") from None
    return context


def _kafka_security(parts: SplitResult) -> dict[str, Any]:
    tls = parts.scheme == "kafkas"
    protocol = "SSL" if tls else "PLAINTEXT"
    query = dict(parse_qsl(parts.query))
    if not tls and query.keys() & {"cafile", "certfile", "keyfile"}:
        raise Refused("a certificate needs TLS; write kafkas://", field="destination")
    options: dict[str, Any] = {"ssl_context": _tls_context(query)} if tls else {}
    if not parts.username:
        return options | {"security_protocol": protocol}
    mechanism = query.get("mechanism", "PLAIN")
    if mechanism not in ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"):
        message = "the SASL mechanism is unknown; use PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512"
        raise Refused(message, field="destination")
    return options | {
        "security_protocol": f"SASL_{protocol}",
        "sasl_mechanism": mechanism,
        "sasl_plain_username": unquote(parts.username),
        "sasl_plain_password": unquote(parts.password or ""),
    }
