"""`/metrics`, `/livez` and `/readyz`."""

from collections.abc import Awaitable, Callable

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from wakeline_broker.access import UNREADABLE, Tokens
from wakeline_broker.shell.broker import Broker
from wakeline_broker.telemetry.metrics import Metrics

Gate = Callable[[Request], Awaitable[Response | None]]
"""Gives the refusal for a request that may not view every queue, and otherwise None."""


def routes(broker: Broker, gate: Gate, tokens: Tokens | None = None) -> list[Route]:
    """The probes are open to all: an orchestrator has no token, and they tell nothing else."""
    health, metrics = broker.runtime.health, Metrics(broker)

    async def scrape(request: Request) -> Response:
        if (refusal := await gate(request)) is not None:
            return refusal
        return Response(await metrics.text(), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    async def livez(request: Request) -> Response:
        return _verdict(health.fatal is None, "stopping after an unexpected fault")

    async def readyz(request: Request) -> Response:
        if tokens and not tokens.usable:
            return _verdict(False, UNREADABLE)
        if health.ready and broker.runtime.intake.overloaded:
            # Brokers share their store, so this one's callers would do no better at another, and
            # its workers and small callers are being served.
            return PlainTextResponse("overloaded: some requests must wait for the store\n")
        return _verdict(health.ready, health.trouble)

    return [Route("/metrics", scrape), Route("/livez", livez), Route("/readyz", readyz)]


def _verdict(well: bool, otherwise: str) -> Response:
    return PlainTextResponse("ok\n") if well else PlainTextResponse(f"{otherwise}\n", 503)
