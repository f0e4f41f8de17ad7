"""What suspended jobs cost while nothing happens, and what they cost other jobs.

One job really suspends, and SQL copies its rows, which is far faster than running the rest. The
last copy is then signalled, to show that the copies are jobs like any other.
"""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from benchmarks.drivers.wakeline import WakelineSession
from benchmarks.durable import jobs
from benchmarks.durable.measures import working
from benchmarks.measures import idleness
from benchmarks.measures.drain import TIMEOUT
from benchmarks.trial import Figures
from benchmarks.usage import megabytes, percent_of_a_core
from harness import eventually, postgres
from wakeline import State

IDLE = "idle broker and database {}, % of a core"
MEMORY = "broker's memory {}, MB"
RATE = "drain {}, jobs/s"
WITHOUT, WITH = "with none", "beside them"

_TABLES = ("jobs", "waiting", "details", "journals", "entries")
_ID = "CAST('00000000000070008000' || lpad(to_hex({}), 12, '0') AS uuid)"
_DIFFERING = {
    "seq": "copy",
    "id": _ID.format("copy"),
    "label": "copy || substr(label, strpos(label, ' '))",
}
_COLUMNS = """
    SELECT column_name FROM information_schema.columns
    WHERE table_schema = 'wakeline' AND table_name = '{}' AND is_generated = 'NEVER'
"""


async def beside(session: WakelineSession, suspended: int, drained: int, seconds: float) -> Figures:
    await idleness.timed_drain(session, drained)  # The first one grows the broker's heap.
    figures = await _measure(session, drained, seconds, WITHOUT)
    async with working(session):
        handle = await jobs.listen.aenqueue()
        eventually(lambda: handle.status().waiting_for == "signal", "the job to suspend")
    started = time.perf_counter()
    last = _copy(session.site.url, handle.id, suspended - 1)
    figures["loading them, s"] = time.perf_counter() - started
    if (stored := session.count(State.SCHEDULED)) != suspended:
        raise RuntimeError(f"the broker counts {stored:,} of {suspended:,} suspended jobs")
    figures |= await _measure(session, drained, seconds, WITH)
    async with working(session):
        copy = jobs.listen.handle(last)
        await copy.asend_signal("go", time.time())
        return figures | {"signal to one of them, ms": await copy.aresult(TIMEOUT) * 1000}


async def _measure(session: WakelineSession, drained: int, seconds: float, when: str) -> Figures:
    """The worker that idles could run the suspended jobs."""
    for statement in ("VACUUM ANALYZE", "CHECKPOINT"):
        postgres.query(session.site.url, statement)
    async with working(session):
        pids = session.servers().values()
        idle = await asyncio.gather(*(percent_of_a_core(pid, seconds) for pid in pids))
    memory = megabytes(session.broker.pid)
    rate, cost = await idleness.timed_drain(session, drained)
    return {
        IDLE.format(when): sum(idle),
        MEMORY.format(when): memory,
        RATE.format(when): rate,
        f"drain's CPU {when}, µs/job": cost,
    }


def _copy(url: str, job_id: str, copies: int) -> str:
    """Returns the id of the last copy."""
    query = partial(postgres.query, url)
    [(seq, queue, name)] = query(
        f"SELECT seq, queue, name FROM wakeline.jobs WHERE id = '{job_id}'"
    )
    last = seq + copies

    def copy_rows(table: str) -> None:
        columns = [column for (column,) in query(_COLUMNS.format(table))]
        values = [_DIFFERING.get(each, each) for each in columns]
        query(
            f"""INSERT INTO wakeline.{table} ({", ".join(columns)}) OVERRIDING SYSTEM VALUE
                SELECT {", ".join(values)}
                FROM wakeline.{table}, generate_series({seq + 1}, {last}) copy WHERE seq = {seq}"""
        )

    query(f"SELECT setval(pg_get_serial_sequence('wakeline.jobs', 'seq'), {last})")
    with ThreadPoolExecutor() as threads:
        list(threads.map(copy_rows, _TABLES))
    query(
        f"""INSERT INTO wakeline.tallies (queue, name, state, jobs)
            VALUES ('{queue}', '{name}', 'scheduled', {copies})"""
    )
    return str(query(f"SELECT {_ID.format(last)}")[0][0])
