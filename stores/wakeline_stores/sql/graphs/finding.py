"""Finding workflows, and the steps around a step."""

from collections.abc import Collection, Sequence

from wakeline_broker.contract import TERMINAL, State, Workflow
from wakeline_stores.sql.database import Session, reads
from wakeline_stores.sql.graphs.workflows import with_steps
from wakeline_stores.sql.jobs.moves import TABLES

_BUDGET = 50_000


@reads
async def find_workflows(
    db: Session, name_contains: str, having: Collection[State], before: int, limit: int
) -> list[Workflow]:
    sql, source = db.sql, "wl.workflows flow"
    # A status is not stored. While few jobs are in the states, their workflows are soon listed.
    # While many are, the broker has to look at each workflow.
    jobs = " UNION ALL ".join(sorted(set(map(_jobs_in, having))))
    if jobs and not await db.fetch(f"SELECT seq FROM ({jobs}) j LIMIT 1 OFFSET {_BUDGET}"):
        source = f"""(SELECT DISTINCT step.workflow_id FROM ({jobs}) j
                      {sql.join("wl.steps", "step", "step.seq = j.seq")}) theirs
                     {sql.join("wl.workflows", "flow", "flow.id = theirs.workflow_id")}"""
    query = f"""SELECT id, name, enqueued_at, seq FROM {source}
                WHERE seq < $2 AND {sql.strpos}(lower(name), lower($1)) > 0
                ORDER BY seq DESC LIMIT $3"""
    return await with_steps(db, await db.fetch(query, name_contains, before, limit))


def _jobs_in(state: State) -> str:
    which = f"state <> 'succeeded' AND state = '{state}'" if state in TERMINAL else "seq > 0"
    return f"SELECT seq FROM wl.{TABLES[state]} WHERE {which}"


@reads
async def neighbours(db: Session, seqs: Sequence[int], limit: int) -> list[int]:
    found: list[int] = []
    for own, other in (("child", "parent"), ("parent", "child")):
        query = f"""SELECT edge.{other} FROM {db.sql.each("$1", "bigint")}
                    {db.sql.join("wl.edges", "edge", f"edge.{own} = value")} LIMIT $2"""
        found += [seq for (seq,) in await db.fetch(query, list(seqs), limit)]
    return found
