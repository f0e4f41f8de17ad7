"""Takes the store back to an earlier moment, as a failover or a restore does."""

import asyncio
from collections.abc import Sequence

from simulation.events import Started
from simulation.system.brokers import BrokerHost
from simulation.system.database import Database
from simulation.world import LEASE, World

WAYS = ("with no fault at all", "after an outage", "while the brokers restart")


async def storm(world: World, database: Database, brokers: Sequence[BrokerHost]) -> None:
    rng, started = world.rng, asyncio.Event()
    world.listeners.append(lambda event: started.set() if isinstance(event, Started) else None)
    while True:
        await asyncio.sleep(rng.uniform(0, 2))
        if not world.strikes("rewind"):
            continue
        database.snapshot()
        way, outage = rng.choice(WAYS), rng.uniform(0.1, LEASE / 2)
        if rng.random() < 0.6:
            await asyncio.sleep(rng.uniform(0, rng.choice((0.3, 1.2)) * LEASE))
        else:
            # A handler that has only just begun still runs when its seq and attempt come again.
            started.clear()
            await started.wait()
            way = rng.choice((way, "with no fault at all"))
        for broker in brokers:
            if way != "with no fault at all":
                broker.lose_store(outage)
            if way == "while the brokers restart":
                broker.stop(gracefully=False)
        world.reached[f"store rewound {way}"] += 1
        world.disturb(f"the store goes back {way}")
        database.restore()
