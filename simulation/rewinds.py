"""Takes the store back to an earlier moment, as a failover or a restore does."""

import asyncio
from collections.abc import Sequence

from simulation.system.brokers import BrokerHost
from simulation.system.database import Database
from simulation.world import LEASE, World

WAYS = ("with no fault at all", "after an outage", "while the brokers restart")


async def storm(world: World, database: Database, brokers: Sequence[BrokerHost]) -> None:
    rng = world.rng
    while True:
        await asyncio.sleep(rng.uniform(0, 2))
        if not world.strikes("rewind"):
            continue
        database.snapshot()
        await asyncio.sleep(rng.uniform(0, rng.choice((0.3, 1.2)) * LEASE))
        way, outage = rng.choice(WAYS), rng.uniform(0.1, LEASE / 2)
        for broker in brokers:
            if way != "with no fault at all":
                broker.lose_store(outage)
            if way == "while the brokers restart":
                broker.stop(gracefully=False)
        world.reached[f"store rewound {way}"] += 1
        world.disturb(f"the store goes back {way}")
        database.restore()
