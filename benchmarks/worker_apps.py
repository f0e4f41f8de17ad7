"""The workers that `workers.py` measures. As a program, it runs as many idle ones as it is told."""

import asyncio
import sys

from benchmarks.apps import app
from wakeline import App
from wakeline.worker import Worker

in_children = App()


@in_children.job("noop", executor="process")
def noop(text: str) -> None:
    pass


async def rest(workers: int) -> None:
    await asyncio.gather(*(Worker(app).run() for _ in range(workers)))


if __name__ == "__main__":
    asyncio.run(rest(int(sys.argv[1])))
