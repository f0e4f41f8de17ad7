import asyncio
import os

from stage import note

from wakeline import App

app = App()


@app.job("crash")
async def crash(after: float = 0) -> None:
    await asyncio.sleep(after)
    os._exit(1)


@app.job("healthy")
async def healthy(seconds: float) -> None:
    await asyncio.sleep(seconds)
    note("finished", seconds=seconds)
