"""Creates Kafka's topics. As the first contact with a cluster, it also finds wrong settings."""

import contextlib
import inspect
import ssl
from collections.abc import AsyncIterator
from typing import Any
from urllib.parse import urlsplit

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.conn import create_conn
from aiokafka.protocol.admin import SaslHandShakeRequest

from wakeline.outbox.external.errors import Misconfigured
from wakeline.outbox.external.publisher import Rejected
from wakeline.outbox.external.tls import check_lacks_tls, check_takes_client

_WRONG_SETTINGS = (
    errors.AuthenticationFailedError,
    errors.AuthenticationMethodNotSupported,
    errors.ClusterAuthorizationFailedError,
    errors.GroupAuthorizationFailedError,
    errors.IllegalSaslStateError,
    errors.InvalidConfigurationError,
    errors.PolicyViolationError,
    errors.SaslAuthenticationFailed,
    errors.TopicAuthorizationFailedError,
    errors.UnsupportedSaslMechanismError,
    ValueError,  # From aiokafka's own checks of its options.
)


async def create_topics(options: dict[str, Any], topics: set[str]) -> None:
    """With the cluster's default partitions and replicas. An existing one needs no such right."""
    try:
        async with _admin(options) as admin:
            for name in topics - set(await admin.list_topics()):
                topic = NewTopic(name, 1, 1)
                topic.num_partitions = topic.replication_factor = -1  # Its constructor refuses -1.
                for _, code, *details in (await admin.create_topics([topic])).topic_errors:
                    if code not in (0, errors.TopicAlreadyExistsError.errno):
                        raise errors.for_code(code)(*details)
    except errors.InvalidTopicError as error:  # Such as a.b beside a_b.
        raise Rejected(str(error)) from None
    except _WRONG_SETTINGS as error:
        raise Misconfigured(str(error)) from None


@contextlib.asynccontextmanager
async def _admin(options: dict[str, Any]) -> AsyncIterator[Any]:
    admin = AIOKafkaAdminClient(**options)
    try:
        try:
            await admin.start()
        except errors.KafkaConnectionError:
            await _raise_cause(options)
            raise
        yield admin
    finally:
        await admin.close()


async def _raise_cause(options: dict[str, Any]) -> None:
    """Connects again, since aiokafka has one error for a wrong password and an absent server."""
    known = inspect.signature(create_conn).parameters
    security = {name: value for name, value in options.items() if name in known}
    for server in options["bootstrap_servers"]:
        address = urlsplit(f"//{server.strip()}")
        try:
            await _examine(address.hostname, address.port or 9092, security)
        except ssl.SSLError:
            raise
        except (OSError, errors.KafkaConnectionError):
            continue


async def _examine(host: str | None, port: int, security: dict[str, Any]) -> None:
    protocol = security.get("security_protocol", "PLAINTEXT")
    try:
        connection = await create_conn(host, port, **{"sasl_mechanism": "PLAIN", **security})
    except (ConnectionResetError, errors.KafkaConnectionError):
        if not protocol.endswith("SSL"):
            return await check_lacks_tls(host, port, "kafkas")
        with contextlib.suppress(ConnectionResetError):
            await check_takes_client(host, port, security["ssl_context"])
        (await create_conn(host, port)).close()  # It only asks for the versions.
        raise Misconfigured("it does not speak TLS; write kafka://") from None
    with contextlib.closing(connection):
        if not protocol.startswith("SASL"):
            # Only a listener without SASL calls this request out of place.
            answer = await connection.send(SaslHandShakeRequest("PLAIN"))
            if answer.error_code != errors.IllegalSaslStateError.errno:
                raise Misconfigured("it asks for SASL; give a user and a password")
    return None
