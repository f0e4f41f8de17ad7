"""Small compressed bytes that would decode to a huge graph of objects."""

import asyncio
import gzip
import json
import random
import uuid

import msgspec
import pytest
from google.protobuf import struct_pb2

from wakeline import App, Refused, State, Undecodable
from wakeline.codec import JSON, MESSAGEPACK, Codec, compressor_named, decode_plain, decoded_size
from wakeline.worker import Worker


def repeated(item, count, content_type):
    """The arguments {"rows": [item, …]}, made without making the list."""
    if content_type == JSON:
        text = msgspec.json.encode(item)
        return b'{"rows":[' + (text + b",") * (count - 1) + text + b"]}"
    return b"\x81\xa4rows\xdd" + count.to_bytes(4) + msgspec.msgpack.encode(item) * count


@pytest.mark.parametrize("content_type", [JSON, MESSAGEPACK])
@pytest.mark.parametrize(
    ("item", "each"),
    [
        ([], 64),
        ({}, 64),
        ([[[]]], 192),
        ({"a": 0}, 192),
        ("ab", 56),
        ('[{"\\' * 99 + "\\", 56),
        ([None, True, -1, 200, 2**15, 2**31, 2**63, -(2**40), 1e-300], 136),
        ({"a" * 40: ["b" * 300] * 20, **dict.fromkeys("abcdefghijklmnop")}, 1496),
    ],
    ids=lambda value: str(value)[:12],
)
def test_both_formats_are_estimated_alike(item, each, content_type):
    data = repeated(item, 300, content_type)
    assert decoded_size.exceeds(data, content_type, 300 * each)
    assert not decoded_size.exceeds(data, content_type, 300 * (each + 8) + 300)


@pytest.mark.parametrize(("content_type", "encoding"), [(JSON, "gzip"), (MESSAGEPACK, "zstd")])
def test_a_worker_quarantines_ten_million_empty_lists_and_no_reader_builds_them(
    app, raw, content_type, encoding
):
    @app.job("count")
    def count(rows: list) -> int:
        return len(rows)

    bomb = compressor_named(encoding).compress(repeated([], 10_000_000, content_type))
    names = {"content_type": content_type, "encoding": encoding}
    handle = app.handle(raw.enqueue("count", payload=bomb, **names))
    asyncio.run(Worker(app, burst=True).run())
    assert handle.status().state is State.QUARANTINED
    assert "so many lists" in handle.status().failure.message
    with pytest.raises(Undecodable, match="so many lists"):
        handle.payload()


def test_a_result_of_ten_million_empty_objects_is_not_built(app, raw, add):
    handle, worker = add.enqueue(1), raw.worker("add")
    bomb = gzip.compress(repeated({}, 10_000_000, JSON), 1)
    worker.finish(*worker.claim(), output=bomb, encoding="gzip")
    for each in (handle, app.handle(handle.id)):
        with pytest.raises(Undecodable, match="so many lists"):
            each.result()


@pytest.mark.parametrize("item", [-32, [0, -6, 1.5] * 100], ids=["alone", "among others"])
def test_a_one_byte_number_that_becomes_an_object_counts_as_one(item):
    each = 40 if item == -32 else 100 * 56
    data = repeated(item, 1000, MESSAGEPACK)
    assert decoded_size.exceeds(data, MESSAGEPACK, 1000 * each)
    assert not decoded_size.exceeds(data, MESSAGEPACK, 1000 * each * 21 // 20)


def test_a_writer_refuses_what_no_reader_would_decode(app):
    rows = [[]] * 5_000_000
    with pytest.raises(Refused, match="so many lists"):
        App(compressor="zstd").call("count", {"rows": rows})

    @app.job("list", compressor="zstd")
    def make():
        return rows

    handle = make.enqueue()
    asyncio.run(Worker(app, burst=True).run())
    assert handle.status().failure.type == "OutputTooLarge"


@pytest.mark.drill
def test_millions_of_empty_protobuf_values_are_not_built():
    empties = struct_pb2.Value(list_value={"values": [{"null_value": 0}] * 1000})
    bomb = empties.SerializeToString() * 2_100
    with pytest.raises(Undecodable, match="2,000,000 protobuf messages"):
        Codec.of("protobuf").serializer.deserialize(bomb)


def rows():
    names = [str(uuid.UUID(int=n)) for n in range(9)]
    choose = random.Random(0).choice
    return [{"id": n, "owner": choose(names), "tags": ["a", "b"]} for n in range(300_000)]


@pytest.mark.drill
@pytest.mark.parametrize("serializer", ["json", "msgpack"])
@pytest.mark.parametrize(
    "make",
    [rows, lambda: [0] * 15_000_000, lambda: json.dumps([[], {"a": "b"}]) * 1_300_000],
    ids=["rows", "numbers", "text"],
)
def test_large_real_data_still_travels(serializer, make):
    codec, value = Codec.of(serializer, "zstd"), make()
    data = codec.encode(value)
    assert len(data) < 2 * 1024 * 1024
    assert decode_plain(data, codec.content_type, codec.encoding) == value
