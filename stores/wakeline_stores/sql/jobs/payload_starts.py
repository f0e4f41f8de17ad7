"""The first bytes of many payloads at once."""

from collections.abc import Sequence

from wakeline_broker.contract import Content, PayloadStart
from wakeline_stores.sql.database import Session, reads

# SQLite reads a whole value to give a part of it, but knows its length without reading.
_LARGEST_OPENED = 256 * 1024


@reads
async def payload_starts(db: Session, seqs: Sequence[int], length: int) -> dict[int, PayloadStart]:
    query = f"""
        SELECT seq, content_type, encoding, length(payload),
               CASE WHEN length(payload) <= {_LARGEST_OPENED} THEN substr(payload, 1, $2) END
        FROM wl.jobs WHERE seq {db.sql.in_list("$1")}
    """
    return {
        seq: PayloadStart(Content(data or b"", content_type, encoding), size)
        for seq, content_type, encoding, size, data in await db.fetch(query, list(seqs), length)
    }
