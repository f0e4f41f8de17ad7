"""A lone signal for a running job. The SQL is in `../schema/0002/92_signals.sql`."""

from wakeline_broker.contract import JournalLimits, NewSignal, Signalled
from wakeline_stores.postgres.statements import parameters
from wakeline_stores.sql.database import Session

_SEND = f"SELECT * FROM wl.signal_running_job({parameters(9)}, {{version}})"


async def signal_running_job(
    db: Session, signal: NewSignal, limits: JournalLimits, now: float
) -> Signalled | None:
    """None if it changed nothing."""
    value = signal.value
    given = (signal.job_id, signal.id, signal.name, value.content_type, value.encoding, value.data)
    [(seq, queue, name, position)] = await db.fetch(
        _SEND, *given, limits.signals, limits.signal_bytes, now
    )
    return Signalled(seq, queue, name, False, position) if position else None
