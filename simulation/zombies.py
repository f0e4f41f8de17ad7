"""Sends the record of a lost lease just as the job's new holder runs the same function.

The SDK's workers seldom get that far, since a heartbeat tends to tell them first.
"""

import json

from simulation.checkers.base import seq_of
from simulation.events import Ran, Started
from simulation.system.clients import Client
from simulation.world import World


class Zombie:
    def __init__(self, world: World, client: Client) -> None:
        self._world = world
        self._client = client
        self._workers: dict[str, str] = {}
        self._last_runs: dict[tuple[int, str], str] = {}
        """By job and name, the lease that last ran the function."""

    def ambush(self, event: object) -> None:
        match event:
            case Started(worker=worker, token=token):
                self._workers[token] = worker
            case Ran(token, name):
                lost = self._last_runs.get((seq_of(token), name))
                self._last_runs[seq_of(token), name] = token
                if lost and not self._world.is_calm:
                    self._world.watch(self._record(lost, name))

    async def _record(self, token: str, name: str) -> None:
        self._world.reached["record sent for a lost lease"] += 1
        record = {"value": {"data": json.dumps(token).encode()}}
        call = {"id": 1, "token": token, "name": name, "record": record}
        await self._client.call("Journal", worker_id=self._workers[token], calls=[call])
