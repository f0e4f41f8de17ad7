"""Takes uploads and verdicts, and passes a job's live output on as server-sent events.

It keeps nothing itself, so it can restart at any time. It has no sign-in, so keep it on loopback.
"""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path

import msgspec
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, Response, StreamingResponse
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from examples.documents import library
from examples.documents.tasks import Verdict, publish
from wakeline import JobCancelled, JobFailed, JobNotFound, Refused


async def page(request: Request) -> Response:
    return FileResponse(Path(__file__).with_name("page.html"))


async def upload(request: Request) -> Response:
    document = await asyncio.to_thread(library.store, await request.body())
    handle = await publish.aenqueue(document)
    return JSONResponse({"job": handle.id}, 201)


async def progress(request: Request) -> Response:
    """A browser that loses its connection asks again, with the id of the last event that it got."""
    handle = publish.handle(str(request.path_params["job"]))
    await handle.astatus()  # An unknown job gets its 404 before the events begin.
    last = request.headers.get("last-event-id", "")

    async def events() -> AsyncIterator[str]:
        with suppress(JobFailed, JobCancelled):  # The last event tells of those.
            async for item in handle.stream(after=int(last) if last.isdecimal() else 0):
                yield f"id: {item.position}\ndata: {json.dumps(item.value)}\n\n"
        yield f"event: end\ndata: {(await handle.astatus()).state}\n\n"

    return StreamingResponse(events(), media_type="text/event-stream")


async def decide(request: Request) -> Response:
    verdict = msgspec.json.decode(await request.body(), type=Verdict)
    await publish.handle(str(request.path_params["job"])).asend_signal("verdict", verdict)
    return Response(status_code=204)


def explain(request: Request, error: Exception) -> Response:
    status = 404 if isinstance(error, JobNotFound) else 409 if isinstance(error, Refused) else 400
    return Response(str(error), status, media_type="text/plain")


library.PUBLISHED.mkdir(parents=True, exist_ok=True)
site = Starlette(
    routes=[
        Route("/", page),
        Route("/jobs", upload, methods=["POST"]),
        Route("/jobs/{job:uuid}/progress", progress),
        Route("/jobs/{job:uuid}/verdict", decide, methods=["POST"]),
        Mount("/published", StaticFiles(directory=library.PUBLISHED)),
    ],
    exception_handlers=dict.fromkeys((JobNotFound, Refused, msgspec.DecodeError), explain),
)
