"""How many rows wait, of which topics and types, and for how long."""

from dataclasses import dataclass

from wakeline.outbox.sql.database import Database

OTHER = "(other)"
"""The type of the rows that were counted without being read."""

_TOPICS = 100
_TYPES = 100
# No index holds the type, and reading a million rows would hold the relay up.
_READ = 20_000
_NEXT_TOPIC = """SELECT topic, {now} - written_at, claimed_at IS NULL FROM wl.outbox
                 WHERE state = 'pending' AND topic {after} $1 ORDER BY topic, seq LIMIT 1"""
_PENDING = "FROM wl.outbox WHERE state = 'pending' AND topic = $1"


@dataclass(frozen=True)
class TopicBacklog:
    topic: str
    age: float
    """For how many seconds its first row has waited."""
    untouched: bool
    """No relay has ever claimed that row."""


async def topics(database: Database) -> list[TopicBacklog]:
    """Hops along the index, so it costs one look for each topic, however many rows wait."""
    found: list[TopicBacklog] = []
    while len(found) < _TOPICS:
        query = _NEXT_TOPIC.format(now=database.dialect.now, after=">" if found else ">=")
        if not (rows := await database.read(query, found[-1].topic if found else "")):
            break
        [(topic, age, untouched)] = rows
        if not isinstance(topic, str):  # SQLite keeps a blob as it is, and sorts it after text.
            break
        found.append(TopicBacklog(topic, max(age, 0), bool(untouched)))
    return found


async def types(database: Database, topic: str) -> dict[str, int]:
    """Reads the oldest rows, and counts the rest as OTHER from the index."""
    query = f"""SELECT type, count(*)
                FROM (SELECT type {_PENDING} ORDER BY topic, seq LIMIT {_READ}) AS oldest
                GROUP BY type ORDER BY 2 DESC, 1"""
    read = await database.read(query, topic)
    counts = {str(type): count for type, count in read[:_TYPES]}
    total = sum(count for _, count in read)
    if total == _READ:
        [(total,)] = await database.read(f"SELECT count(*) {_PENDING}", topic)
    if (rest := total - sum(counts.values())) > 0:
        counts[OTHER] = counts.get(OTHER, 0) + rest
    return counts
