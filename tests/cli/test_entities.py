import asyncio
import signal
import sqlite3
import subprocess
import sys

import pytest

from harness import PATIENCE, eventually
from wakeline.outbox import SqlOutbox

SHOP = """
import asyncio, contextlib, dataclasses, pathlib, pickle
from wakeline import App
from wakeline.entities import Entities
from wakeline.outbox import Consumer, Publisher

wire = pathlib.Path("wire")

def note(text):
    with open("notes", "a") as notes:
        print(text, file=notes)

class Sender(Publisher):
    async def publish(self, envelopes):
        wire.write_bytes(pickle.dumps(envelopes))
        note("published")
        return {}

    async def close(self):
        note("publisher closed")

class Receiver(Consumer):
    async def __aiter__(self):
        for envelope in pickle.loads(wire.read_bytes()):
            yield envelope
        await asyncio.Event().wait()

    async def acknowledge(self, envelope):
        note("acknowledged")

    async def close(self):
        note("consumer closed")

@contextlib.contextmanager
def lifespan():
    note("entered")
    try:
        yield
    finally:
        note("left")

@dataclasses.dataclass
class Order:
    id: int

app = App(lifespan=lifespan)
entities, empty = Entities(app, publisher=Sender()), Entities(app)
orders = entities.register(Order, "order")
orders.handler(lambda change: note(f"{change.kind} {change.id}"))
"""


@pytest.mark.drill
def test_the_commands_carry_a_change_to_its_handler_and_stop_in_order(project, tmp_path):
    project(SHOP, "shop")
    shop, url, notes = __import__("shop"), f"sqlite:///{tmp_path}/shop.db", tmp_path / "notes"

    async def migrate():
        await (outbox := SqlOutbox(url)).migrate()
        await outbox.close()

    asyncio.run(migrate())
    with sqlite3.connect("shop.db") as connection:
        connection.execute("BEGIN")
        shop.orders.track(connection, "insert", shop.Order(17))
    connection.close()
    notes.touch()
    main = [sys.executable, "-c", "from wakeline_broker.cli import main; main()", "entities"]
    for arguments, done in (
        (["publish", "shop:entities", "--outbox", url], "published"),
        (["consume", "shop:entities", "shop:Receiver"], "acknowledged"),
    ):
        with subprocess.Popen([*main, *arguments]) as process:
            try:
                eventually(lambda done=done: done in notes.read_text())
            finally:
                process.send_signal(signal.SIGTERM)
            assert process.wait(PATIENCE) == 0
    assert notes.read_text().splitlines() == [
        *("published", "publisher closed"),
        *("entered", "insert 17", "acknowledged", "consumer closed", "left"),
    ]


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ("publish shop:entities", "give --outbox"),
        ("publish shop:app", "name an Entities"),
        ("publish shop:missing", "try shop:entities"),
        ("publish shop:empty", "no entity type has a publisher"),
        ("consume shop:empty shop:Receiver", "no entity type has a handler"),
        ("consume shop:entities shop:Sender", "name a consumer"),
    ],
)
def test_a_wrong_target_gets_advice(project, wakeline, arguments, advice):
    project(SHOP, "shop")
    result = wakeline("entities", *arguments.split())
    assert result.status == 1
    assert advice in result.err
