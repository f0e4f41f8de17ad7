"""What the application does with its durable jobs: it signals them, and reads their output."""

import asyncio
import json
from collections.abc import Callable

from simulation.checkers.base import seq_of
from simulation.events import Commit, Finished, Heard, Read
from simulation.system.clients import Client
from simulation.system.mirror import Mirror
from simulation.system.plans import SIGNAL
from simulation.world import World
from wakeline.v1.journal_pb2 import JournalRequest
from wakeline_broker.contract import Job, Reason


class Signaller:
    def __init__(
        self, world: World, client: Client, mirror: Mirror, new_id: Callable[[], str]
    ) -> None:
        self._world = world
        self._client = client
        self._mirror = mirror
        self._new_id = new_id

    def ambush(self, event: object) -> None:
        """Signal a job at the moments when that races something."""
        world = self._world
        match event:
            case Finished(_, token, Reason.SUSPENDED) if world.strikes("signal as a job suspends"):
                self._signal(token, 0)
            case Heard(_, JournalRequest(calls=calls)):
                for call in calls:
                    if call.HasField("receive") and world.strikes("signal as a receive times out"):
                        self._signal(call.token, call.receive.timeout_seconds - 0.02)
            case Commit(moves=moves) if not world.is_calm:
                for before, job, _ in moves:
                    if job and not before and world.rng.random() < 0.3:
                        world.watch(self._send(job, world.rng.expovariate(1 / 4)))
                for seq, was, journal in event.journals:
                    if journal.entries and not was.entries and seq in self._mirror.jobs:
                        world.watch(self._read(self._mirror.jobs[seq]))

    async def wind_down(self) -> None:
        """Signal each job that would wait for ever. One that has a signal must wake by itself."""
        for seq, journal in list(self._mirror.journals.items()):
            job = self._mirror.jobs.get(seq)
            receives = (e for e in journal.entries if (e.kind, e.state) == ("receive", "waiting"))
            endless = any(entry.until is None for entry in receives)
            if job and job.suspended and endless and not journal.pending(SIGNAL):
                await self._send(job, 0)

    def _signal(self, token: str, delay: float) -> None:
        if job := self._mirror.jobs.get(seq_of(token)):
            self._world.watch(self._send(job, delay))

    async def _send(self, job: Job, delay: float) -> None:
        """Its value is its id or, now and then, of the wrong type."""
        await asyncio.sleep(delay)
        signal = self._new_id()
        value = {
            "data": json.dumps([signal] if self._world.rng.random() < 0.1 else signal).encode()
        }
        await self._client.call("SendSignal", job_id=job.id, name=SIGNAL, value=value, id=signal)

    async def _read(self, job: Job) -> None:
        after = 0

        def again() -> dict[str, object]:
            return {"job_id": job.id, "after": after}

        began = self._world.now()
        async for response in self._client.stream("StreamOutput", again):
            self._world.tell(Read(job.seq, after, response, began))
            after += len(response.items)
