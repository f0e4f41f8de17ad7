import msgspec
import pytest

from wakeline.codec import Json, MessagePack, compressor_named

LISTS = {
    "json": b"[" + b"[]," * 1_000_000 + b"[]]",
    "msgpack": b"\xdd" + (1_000_000).to_bytes(4) + b"\x90" * 1_000_000,
}


@pytest.mark.parametrize("content_type", LISTS)
def test_a_jobs_page_does_not_decode_what_it_has_no_room_to_show(
    served, visit, connect, monkeypatch, content_type
):
    decoded = []
    for serializer in (Json, MessagePack):
        monkeypatch.setattr(serializer, "deserialize", lambda _, data: decoded.append(len(data)))
    payload = compressor_named("gzip").compress(LISTS[content_type])
    names = {"content_type": content_type, "encoding": "gzip"}
    job_id = connect(served.address).enqueue("job", payload=payload, **names)
    page = visit(served.url).get(f"/jobs/{job_id}")
    assert (page.status_code, decoded) == (200, [])
    assert "only its start is shown" in page.text


@pytest.mark.parametrize("encode", [msgspec.json.encode, msgspec.msgpack.encode])
def test_the_start_of_a_large_payload_is_still_readable(served, visit, connect, encode):
    content_type = "json" if encode is msgspec.json.encode else "msgpack"
    payload = encode({"text": "héllo " * 200_000})
    job_id = connect(served.address).enqueue("job", payload=payload, content_type=content_type)
    assert "héllo héllo" in visit(served.url).get(f"/jobs/{job_id}").text
