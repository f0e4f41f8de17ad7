"""Relays a worker's calls to the broker, notes what passes, and tampers with it on request.

On the wire every call is a pair of streams of bytes, so one handler serves all methods.
"""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import ExitStack, suppress
from typing import Any

import grpc

from wakeline.v1 import journal_pb2, worker_pb2
from wakeline_broker.rpc.endpoint import OPTIONS


class RecordingProxy(grpc.GenericRpcHandler):
    def __init__(self, drop_hints: bool) -> None:
        self._drop_hints = drop_hints
        self._leases: dict[str, worker_pb2.Lease] = {}
        self._held: set[str] = set()
        self._port = 0
        self._reservation = ExitStack()
        self.greeted = False
        self.hello = worker_pb2.Hello()
        """Its latest."""
        self.most_held = 0
        self.outcomes: dict[str, worker_pb2.Outcome] = {}
        """What the worker first reported for each job's first attempt, by job id."""
        self.last_outcomes: dict[str, worker_pb2.Outcome] = {}
        self.swallow_reports = False
        self.swallow_journal_answers = False
        self.swallowed_an_answer = False
        self.disown_heartbeats = False
        """Send them on under another worker id, so that the broker answers LOST."""

    @property
    def address(self) -> str:
        return f"127.0.0.1:{self._port}"

    async def start(self, broker: grpc.aio.Channel) -> None:
        """Listens, at the same address each time."""
        self._broker = broker
        self._server = grpc.aio.server(handlers=[self], options=list(OPTIONS.items()))
        self.release_port()
        self._port = self._server.add_insecure_port(self.address)
        await self._server.start()

    async def stop(self) -> None:
        """Refuses connections, but keeps the port from servers that ask for any free one."""
        await self._server.stop(None)
        holder = self._reservation.enter_context(socket.socket())
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", self._port))

    def release_port(self) -> None:
        self._reservation.close()

    def service(self, handler_call_details: grpc.HandlerCallDetails) -> Any:
        async def relay(requests: AsyncIterator[bytes], context: Any) -> None:
            await self._relay(handler_call_details.method, requests, context)

        return grpc.stream_stream_rpc_method_handler(relay)

    async def _relay(self, path: str, requests: AsyncIterator[bytes], context: Any) -> None:
        method = path.rpartition("/")[2]
        try:
            call: Any = self._broker.stream_stream(path)()
        except grpc.aio.UsageError:
            await context.abort(grpc.StatusCode.UNAVAILABLE, "the broker has stopped")

        async def send() -> None:
            # However the broker ends the call, the reading side passes that on.
            with suppress(grpc.RpcError, asyncio.InvalidStateError):
                swallowed = False
                async for request in requests:
                    if (data := self._request(method, request)) is None:
                        swallowed = True
                    else:
                        await call.write(data)
                if not swallowed:  # Or the stream would end OK with a request unanswered.
                    await call.done_writing()

        sending = asyncio.create_task(send())
        try:
            async for response in call:
                await context.write(self._response(method, response))
            if method == "Journal" and self.swallow_journal_answers:
                await asyncio.Event().wait()  # Or it would end OK with a call unanswered.
        except grpc.aio.AioRpcError as error:
            await context.abort(error.code(), error.details(), tuple(error.trailing_metadata()))
        finally:
            call.cancel()
            sending.cancel()
            await asyncio.gather(sending, return_exceptions=True)

    def _request(self, method: str, data: bytes) -> bytes | None:
        if method == "Heartbeat" and self.disown_heartbeats:
            request = worker_pb2.HeartbeatRequest.FromString(data)
            request.worker_id = "a stranger"
            return request.SerializeToString()
        if method == "Claim" and (hello := worker_pb2.ClaimRequest.FromString(data).hello).jobs:
            self.hello = hello
        if method == "Report":
            for outcome in worker_pb2.ReportRequest.FromString(data).outcomes:
                self._held.discard(outcome.token)
                if lease := self._leases.get(outcome.token):
                    self.last_outcomes[lease.job_id] = outcome
                    if lease.attempt == 1:
                        self.outcomes.setdefault(lease.job_id, outcome)
            if self.swallow_reports:
                return None
        return data

    def _response(self, method: str, data: bytes) -> bytes:
        if method == "Claim":
            self.greeted = True
            self._note(worker_pb2.ClaimResponse.FromString(data))
        if method == "Report":
            self._note(worker_pb2.ReportResponse.FromString(data).claimed)
        if method == "Journal" and self.swallow_journal_answers:
            self.swallowed_an_answer |= bool(journal_pb2.JournalResponse.FromString(data).answers)
            return b""
        return b"" if method == "Hints" and self._drop_hints else data

    def _note(self, claimed: worker_pb2.ClaimResponse) -> None:
        for lease in claimed.leases:
            self._leases[lease.token] = lease
            self._held.add(lease.token)
        self.most_held = max(self.most_held, len(self._held))
