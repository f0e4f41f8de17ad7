"""One plug-in of each kind, with its contract test. docs/extending/plug-ins.md explains them."""

# mypy: ignore-errors

import asyncio
import contextlib
import lzma
import sqlite3
from dataclasses import dataclass

import msgspec
import pytest

from wakeline import App, Undecodable
from wakeline.codec import MAX_EXPANDED_BYTES, Json, register_compressor, register_serializer
from wakeline.codec.contract import CompressorContract, SerializerContract
from wakeline.entities import Entities, EntityExists, EntityNotFound, Repository
from wakeline.entities.contract import RepositoryContract, Subject
from wakeline.outbox import (
    Consumer,
    DestinationUnavailable,
    Envelope,
    MemoryOutbox,
    Publisher,
    Relay,
    SqlOutbox,
)
from wakeline.outbox.contract import OutboxContract
from wakeline.outbox.publisher_contract import PublisherContract

# A serializer


class IndentedJson(Json):
    name = "application/x-indented-json"

    def serialize(self, value):
        return msgspec.json.format(super().serialize(value))


register_serializer(IndentedJson())


class TestIndentedJson(SerializerContract):
    @pytest.fixture
    def serializer(self):
        return IndentedJson()


# A compressor


class Xz:
    name = "xz"

    def compress(self, data):
        return lzma.compress(data)

    def decompress(self, data, limit=MAX_EXPANDED_BYTES):
        reader = lzma.LZMADecompressor(memlimit=128 * 2**20)
        try:
            expanded = reader.decompress(data, limit + 1)
        except lzma.LZMAError as error:
            raise Undecodable(f"the bytes are not valid xz: {error}") from None
        if len(expanded) > limit or not reader.eof:
            raise Undecodable(f"the bytes are cut short, or expand past {limit:,}")
        return expanded


register_compressor(Xz())


class TestXz(CompressorContract):
    @pytest.fixture
    def compressor(self):
        return Xz()


# An outbox that wakes its relay, which then need not wait for its next poll


class NotifyingOutbox(MemoryOutbox):
    def __init__(self):
        super().__init__()
        self.committed = asyncio.Event()

    @contextlib.contextmanager
    def transaction(self):
        with super().transaction() as transaction:
            yield transaction
        self.committed.set()

    async def watch(self, wake):
        while await self.committed.wait():
            self.committed.clear()
            wake()


class TestNotifyingOutbox(OutboxContract):
    @pytest.fixture
    def outbox(self):
        return NotifyingOutbox()

    @contextlib.asynccontextmanager
    async def transaction(self, outbox):
        with outbox.transaction() as transaction:
            yield transaction


# A publisher and a consumer, on a SQLite file


def open_log(path):
    log = sqlite3.connect(path)
    log.execute("CREATE TABLE IF NOT EXISTS log (id UNIQUE, topic, envelope)")
    log.execute("CREATE TABLE IF NOT EXISTS done (reader, id, UNIQUE (reader, id))")
    return log


MAX_BYTES = 100_000


class LogPublisher(Publisher):
    def __init__(self, path):
        self.path = path

    async def publish(self, envelopes):
        confirmed, refused = [], {}
        try:
            with contextlib.closing(open_log(self.path)) as log:
                for each in envelopes:
                    if len(each.payload) > MAX_BYTES:
                        refused[each.id] = f"the payload is over {MAX_BYTES} bytes"
                        continue
                    with log:
                        row = (each.id, each.topic, msgspec.json.encode(each))
                        log.execute("INSERT OR IGNORE INTO log VALUES (?, ?, ?)", row)
                    confirmed.append(each.id)
        except sqlite3.Error as error:
            raise DestinationUnavailable(str(error), confirmed=confirmed, refused=refused) from None
        return refused


class LogConsumer(Consumer):
    def __init__(self, path, topic, group):
        self.path, self.topic, self.group = path, topic, group

    async def initialise(self):
        self.log = open_log(self.path)

    async def __aiter__(self):
        position = 0
        query = """SELECT rowid, envelope FROM log WHERE rowid > ? AND topic = ?
                   AND id NOT IN (SELECT id FROM done WHERE reader = ?) ORDER BY rowid LIMIT 1"""
        while True:
            if row := self.log.execute(query, (position, self.topic, self.group)).fetchone():
                position = row[0]
                yield msgspec.json.decode(row[1], type=Envelope)
            else:
                await asyncio.sleep(0.05)

    async def acknowledge(self, envelope):
        with self.log:
            self.log.execute("INSERT OR IGNORE INTO done VALUES (?, ?)", (self.group, envelope.id))

    async def close(self):
        self.log.close()


class TestLog(PublisherContract):
    @pytest.fixture
    def publisher(self, tmp_path):
        return LogPublisher(tmp_path / "log.db")

    @pytest.fixture
    def make_consumer(self, tmp_path):
        return lambda topic, group: LogConsumer(tmp_path / "log.db", topic, group)

    @pytest.fixture
    def unacceptable(self, topic):
        return [Envelope(topic=topic, type="big", payload=bytes(MAX_BYTES + 1), id="big")]

    @pytest.fixture
    def outage(self, tmp_path):
        @contextlib.asynccontextmanager
        async def failing_at(envelope):
            with contextlib.closing(open_log(tmp_path / "log.db")) as log:
                log.execute(f"""CREATE TRIGGER fail BEFORE INSERT ON log
                                WHEN new.id = '{envelope.id}'
                                BEGIN SELECT RAISE(FAIL, 'the disk is full'); END""")
                yield
                log.execute("DROP TRIGGER fail")

        return failing_at


# A repository


@dataclass
class Note:
    id: int
    text: str


class NoteRepository(Repository[Note]):
    def __init__(self, notes, connection):
        self.notes, self.connection = notes, connection

    async def initialise(self):
        self.connection.execute("CREATE TABLE IF NOT EXISTS notes (id INTEGER PRIMARY KEY, text)")

    async def insert(self, note):
        sql = "INSERT OR IGNORE INTO notes VALUES (?, ?)"
        return self._write("insert", sql, EntityExists, note.id, note.text)

    async def update(self, note):
        sql = "UPDATE notes SET text = ?2 WHERE id = ?1"
        return self._write("update", sql, EntityNotFound, note.id, note.text)

    async def delete(self, id):
        self._write("delete", "DELETE FROM notes WHERE id = ?", EntityNotFound, id)

    async def get(self, id):
        row = self.connection.execute("SELECT * FROM notes WHERE id = ?", (id,)).fetchone()
        return row and Note(*row)

    def _write(self, kind, sql, error, *values):
        with self.connection:
            if not (rows := self.connection.execute(f"{sql} RETURNING *", values).fetchall()):
                raise error.of(self.notes, values[0])
            self.notes.track(self.connection, kind, note := Note(*rows[0]))
        return note


class TestNoteRepository(RepositoryContract):
    @pytest.fixture
    async def subject(self, tmp_path):
        outbox = SqlOutbox(f"sqlite:///{tmp_path}/notes.db")
        await outbox.migrate()
        notes = Entities(App(), outbox=outbox).register(Note, "note")
        with contextlib.closing(sqlite3.connect(tmp_path / "notes.db")) as connection:
            yield Subject(NoteRepository(notes, connection), notes, make=Note, field="text")
        await outbox.close()


# All of them together


async def test_a_change_passes_through_the_plug_ins(tmp_path):
    outbox, received = NotifyingOutbox(), asyncio.Queue()
    entities = Entities(
        App(),
        outbox=outbox,
        publisher=LogPublisher(tmp_path / "log.db"),
        serializer=IndentedJson(),
        compressor="xz",
    )
    notes = entities.register(Note, "note")
    notes.handler()(received.put)

    with outbox.transaction() as transaction:
        notes.track(transaction, "insert", Note(1, "hello"))
    await Relay(outbox, entities.routes()).drain()

    async with asyncio.TaskGroup() as tasks:
        task = tasks.create_task(entities.consume(LogConsumer(tmp_path / "log.db", "note", "a")))
        assert (await received.get()).state == Note(1, "hello")
        task.cancel()
