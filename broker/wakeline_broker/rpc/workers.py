"""WorkerService."""

import asyncio
from collections.abc import AsyncIterator
from functools import partial

from wakeline.v1 import worker_pb2
from wakeline_broker.core import limits
from wakeline_broker.rpc.claims import ClaimStream
from wakeline_broker.rpc.reports import begin_heartbeat, begin_report
from wakeline_broker.rpc.routing import Context
from wakeline_broker.rpc.streams import Outlet, Streams
from wakeline_broker.shell.broker import Broker
from wakeline_broker.shell.hints import Work
from wakeline_broker.shell.wakeup import Wakeup


class WorkerService:
    def __init__(self, broker: Broker, streams: Streams) -> None:
        self._broker = broker
        self._streams = streams

    async def Claim(
        self, requests: AsyncIterator[worker_pb2.ClaimRequest], context: Context
    ) -> None:
        await ClaimStream(self._broker, self._streams, requests, context).serve()

    async def Heartbeat(
        self, requests: AsyncIterator[worker_pb2.HeartbeatRequest], context: Context
    ) -> None:
        lease_seconds = self._broker.runtime.lease_seconds
        outlet = Outlet(context, partial(worker_pb2.HeartbeatResponse, lease_seconds=lease_seconds))
        await self._streams.answer_each(requests, partial(begin_heartbeat, self._broker), outlet)

    def while_Heartbeat_waits(self, request: worker_pb2.HeartbeatRequest) -> asyncio.Task[None]:
        """Renew its leases, since the heartbeats behind it are not read."""
        limits.batch("beats", request.beats)
        bare = worker_pb2.HeartbeatRequest(worker_id=request.worker_id)
        for beat in request.beats:
            bare.beats.add(token=beat.token)
        begin_heartbeat(self._broker, bare)
        return asyncio.create_task(self._keep_renewing(bare))

    async def _keep_renewing(self, bare: worker_pb2.HeartbeatRequest) -> None:
        while True:
            await asyncio.sleep(self._broker.runtime.lease_seconds / 3)
            begin_heartbeat(self._broker, bare)

    async def Report(
        self, requests: AsyncIterator[worker_pb2.ReportRequest], context: Context
    ) -> None:
        outlet = Outlet(context, worker_pb2.ReportResponse)
        await self._streams.answer_each(requests, partial(begin_report, self._broker), outlet)

    async def Hints(self, request: worker_pb2.HintsRequest, context: Context) -> None:
        wanted = set(limits.labels("queues", request.queues, limits.DECLARATIONS))
        outlet = Outlet(context, worker_pb2.HintsResponse)
        hinted: dict[str, None] = {}
        heard = Wakeup()

        def hear(work: Work | None) -> None:
            for queue in wanted if work is None else (queue for queue, _ in work):
                if (not wanted or queue in wanted) and len(hinted) < limits.DECLARATIONS:
                    hinted[queue] = None
                    heard.fire()

        async def forward() -> None:
            with self._broker.runtime.hints.on_work(hear):
                while True:
                    queues = list(hinted)
                    hinted.clear()
                    await outlet.send(worker_pb2.HintsResponse(queues=queues))
                    await heard.wait()

        await self._streams.run(forward(), outlet=outlet)
