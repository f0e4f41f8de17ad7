"""The few pieces of the outbox's SQL that each engine spells in its own way."""

from dataclasses import dataclass

from wakeline_database.schema import Engine


@dataclass(frozen=True)
class Dialect:
    now: str
    """Seconds since the Unix epoch."""
    in_ids: str
    """Follows a column: it is in the list that is the first parameter."""
    in_query: str
    """Follows a column: it is among the rows of the query `{}`, which runs only once."""
    envelope: str
    """The columns that `rows.from_row` reads, with all text but the id as bytes."""


def _envelope(payload: str, as_bytes: str) -> str:
    texts = ("headers", "topic", "key", "type", "content_type", "encoding")
    return ", ".join(["id", "written_at", payload, *map(as_bytes.format, texts)])


DIALECTS: dict[Engine, Dialect] = {
    "postgres": Dialect(
        now="extract(epoch FROM statement_timestamp())::float8",
        in_ids="= ANY($1)",
        in_query="= ANY(ARRAY({}))",
        envelope=_envelope("payload", "convert_to({}, 'UTF8')"),
    ),
    "sqlite": Dialect(
        now="((julianday('now') - 2440587.5) * 86400)",
        in_ids="IN (SELECT value FROM json_each($1))",
        in_query="IN ({})",
        # A SQLite column holds whatever it was given.
        envelope=_envelope("CAST(payload AS BLOB)", "CAST({} AS BLOB)"),
    ),
}
