"""Takes the place of every outbox while a harness runs."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime

from wakeline import App, Refused
from wakeline.client.enqueueing.ids import new_ids
from wakeline.outbox import JOBS_TOPIC, Envelope, Outbox, SqlOutbox
from wakeline.outbox.jobs.envelopes import to_job
from wakeline.outbox.sql import transactions
from wakeline.v1.job_pb2 import EnqueueRequest
from wakeline_broker.testing.embedded import EmbeddedBroker


class HarnessOutbox:
    """Writes to the harness's own outbox. Without one, it enqueues at once."""

    def __init__(self, app: App, broker: EmbeddedBroker, outbox: Outbox | None) -> None:
        self.job_ids: set[str] = set()  # Of all that was written.
        self._app = app
        self._broker = broker
        self._outbox = outbox

    def write(self, transaction: object, envelopes: Sequence[Envelope]) -> list[str]:
        if self._outbox is not None:
            return self._outbox.write(transaction, self._stamped(envelopes))
        if isinstance(self._app.outbox, SqlOutbox):
            transactions.check(transaction, blocking=True)
        return self._enqueue(self._stamped(envelopes))

    async def awrite(self, transaction: object, envelopes: Sequence[Envelope]) -> list[str]:
        if self._outbox is not None:
            return await self._outbox.awrite(transaction, self._stamped(envelopes))
        if isinstance(self._app.outbox, SqlOutbox):
            transactions.check(transaction, blocking=False)
        return self._enqueue(self._stamped(envelopes))

    def _enqueue(self, envelopes: Sequence[Envelope]) -> list[str]:
        for envelope in (each for each in envelopes if each.topic == JOBS_TOPIC):
            request = EnqueueRequest(jobs=[to_job(envelope, "default")])
            for refused in self._broker.ask("Enqueue", [request]).refused:
                raise Refused(refused.refusal.message, field=refused.refusal.field)
        return [envelope.id for envelope in envelopes]

    def _stamped(self, envelopes: Sequence[Envelope]) -> list[Envelope]:
        """A delay counts from an envelope's time."""
        now = datetime.fromtimestamp(self._broker.now, UTC)
        stamped = [replace(e, id=id, time=now) for e, id in zip(envelopes, new_ids(), strict=False)]
        self.job_ids.update(each.headers.get("job_id", each.id) for each in stamped)
        return stamped
