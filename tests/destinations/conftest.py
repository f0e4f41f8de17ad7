"""Each server starts once, for the class that is its xdist group. Even idle, it is dear."""

import contextlib

import pytest

from harness import destinations


@pytest.fixture(scope="class")
def kafka(tmp_path_factory):
    if not destinations.HAS_KAFKA:
        pytest.skip("Kafka is not installed: run scripts/install-kafka")
    with contextlib.closing(destinations.Kafka(tmp_path_factory.mktemp("kafka"))) as server:
        server.wait_until_ready()
        yield server


@pytest.fixture(scope="class")
def rabbitmq(tmp_path_factory):
    if not destinations.RABBITMQ:
        pytest.skip("RabbitMQ is not installed: install rabbitmq-server")
    with contextlib.closing(destinations.RabbitMQ(tmp_path_factory.mktemp("rabbitmq"))) as server:
        server.wait_until_ready()
        yield server
