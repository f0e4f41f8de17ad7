"""The machines of one run, and the faults that strike them."""

import asyncio

from simulation.events import Started
from simulation.system import handlers
from simulation.system.brokers import BrokerHost
from simulation.system.clients import Client
from simulation.system.database import Database
from simulation.system.workers import WorkerHost
from simulation.world import LEASE, World
from wakeline.worker.options import Options
from wakeline_broker.shell.maintenance.retention import Retention

QUEUES = ("a", "b")
_RETENTIONS = (
    Retention(),
    Retention(succeeded=3, cancelled=3, feed=3),
    Retention(succeeded=0, cancelled=0, dead_lettered=5, quarantined=5, feed=0, unread_feed=8),
)
_APPETITES: tuple[tuple[str, ...] | dict[str, int], ...] = ((), QUEUES, ("b",), {"a": 3, "b": 1})


class Deployment:
    def __init__(self, world: World, database: Database) -> None:
        rng = world.rng
        self._world = world
        self.retention = rng.choice(_RETENTIONS)
        self.brokers = [
            BrokerHost(world, database, f"broker{n}", self.retention)
            for n in range(rng.choice((1, 2, 2, 2, 3)))
        ]
        database.shared = len(self.brokers) > 1
        observers = [name for name in handlers.observing.registry.observers if rng.random() < 0.5]
        # The first worker takes everything, so that every job can end.
        all_poll = world.has_crashers and rng.random() < 0.3
        first = Options((), rng.randint(2, 4), grace=2, burst=all_poll)
        self.workers = [WorkerHost(world, self.brokers, "worker0", handlers.new, first, observers)]
        for n in range(1, rng.randint(2, 3)):
            burst = all_poll or rng.random() < 0.2
            options = Options(rng.choice(_APPETITES), rng.randint(1, 4), rng.choice((0, 5)), burst)
            app = rng.choice((handlers.old, handlers.new))
            standing_by = [name for name in observers if rng.random() < 0.5]
            self.workers += [
                WorkerHost(world, self.brokers, f"worker{n}", app, options, standing_by)
            ]

    def client(self, name: str) -> Client:
        return Client(self._world, self.brokers, name)

    async def storm(self) -> None:
        while True:
            await asyncio.sleep(self._world.rng.uniform(0, 2))
            self._strike_broker()
            self._strike_worker()

    def ambush(self, event: object) -> None:
        """Cut a worker off for just long enough that it comes back with a stale lease."""
        if isinstance(event, Started) and self._world.strikes("worker cut off as it starts a job"):
            [worker] = [w for w in self.workers if w.process and w.process.id == event.worker]
            worker.cut_off(self._world.rng.uniform(0.95, 1.4) * LEASE)

    def _strike_broker(self) -> None:
        world = self._world
        broker = world.rng.choice(self.brokers)
        if world.strikes("broker crash"):
            broker.stop(gracefully=False)
        if world.strikes("broker restart"):
            broker.stop(gracefully=True)
        if world.strikes("broker freeze"):
            broker.freeze(self._a_while())
        if world.strikes("store outage"):
            seconds = self._a_while()
            for each in world.rng.choice(([broker], self.brokers)):
                each.lose_store(seconds)
        if world.clock_error and world.strikes("clock step"):
            broker.step_clock()
        if not world.clock_error and world.strikes("clock jump"):
            world.jump()

    def _strike_worker(self) -> None:
        world = self._world
        worker = world.rng.choice(self.workers)
        if worker.process and world.strikes("worker crash"):
            worker.process.crash()
        if worker.process and world.strikes("worker restart"):
            worker.process.stop()
        if world.strikes("worker cut off"):
            worker.cut_off(self._a_while())

    def _a_while(self) -> float:
        return self._world.rng.uniform(0.1, 1.6) * LEASE
