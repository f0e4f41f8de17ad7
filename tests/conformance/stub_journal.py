"""The durable test jobs on the bare stubs, as the protocol guide describes them."""

import asyncio
import contextlib
import json
import uuid

import grpc

from wakeline.v1 import journal_pb2 as pb
from wakeline.v1 import worker_pb2


class Unwound(Exception):
    """Holds the attempt's outcome."""


def content(value):
    return {"data": json.dumps(value).encode()}


class Journal:
    """For a handler that makes one call at a time. It neglects the duty `fault`."""

    def __init__(self, stub, worker_id, lease, fault):
        self.stub, self.worker_id, self.lease, self.fault = stub, worker_id, lease, fault
        self.entries = {}
        self.suspension = pb.JournalPage().suspension
        self.counted = self.sent = self.old = 0

    async def ask(self, *parts):
        calls = [{"id": 1, "token": self.lease.token, **part} for part in parts]
        requests = [pb.JournalRequest(worker_id=self.worker_id, calls=[each]) for each in calls]
        while True:
            with contextlib.suppress(grpc.RpcError):
                stream = self.stub.Journal(requests)
                for answer in [each async for response in stream for each in response.answers]:
                    if answer.lost:
                        raise Unwound({"kind": None})
                    return answer
            if self.fault == "resend":
                raise Unwound({"kind": worker_pb2.OUTCOME_KIND_FAILED})
            await asyncio.sleep(0.2)

    async def read(self):
        more = self.lease.has_journal
        while more:
            page = (await self.ask({"read_journal": {"after": len(self.entries)}})).journal
            self.entries |= {entry.name: entry for entry in page.entries}
            more, self.suspension = page.more, page.suspension
        self.old = 0 if self.fault == "emit" else self.suspension.emitted

    def find(self, name):
        entry = self.entries.get(name)
        if entry is None or entry.position in self.suspension.entries:
            self.old = 0
        return entry

    async def emit(self, value, recorded=False):
        self.counted += not recorded
        if recorded or self.counted > self.old:
            await self.ask({"emit": {"sent": self.sent, "items": [content(value)]}})
            self.sent += 1

    async def record(self, name, function):
        if (entry := self.find(name)) is None or self.fault == "replay":
            try:
                result = {"value": content(await function())}
            except ValueError as error:
                result = {"failure": {"type": "ValueError", "message": str(error)}}
            answer = await self.ask({"name": name, "record": result})
            if answer.retry:
                raise Unwound({"kind": worker_pb2.OUTCOME_KIND_FAILED, **result})
            entry = answer.entry
        if entry.state == pb.ENTRY_STATE_FAILED:
            position = 0 if self.fault == "failure" else entry.position
            outcome = {"failure": entry.failure, "failed_entry": position}
            raise Unwound({"kind": worker_pb2.OUTCOME_KIND_ABORTED, **outcome})
        return json.loads(entry.value.data)

    async def wait(self, name, *parts):
        entry, settling = self.find(name), None
        while entry is None or entry.state == pb.ENTRY_STATE_WAITING:
            answer = await self.ask(*({"name": name, **part} for part in settling or parts))
            entry, settling = answer.entry, None
            if answer.HasField("offer"):
                verdict = {"offer": answer.offer.position}
                if self.fault != "signal" and not answer.offer.value.data.isdigit():
                    verdict["set_aside"] = {"type": "TypeError", "message": "not an integer"}
                settling = [{"receive": verdict}]
            elif entry.state == pb.ENTRY_STATE_WAITING:
                await self.hold(entry.position)
        return entry

    async def hold(self, position):
        if (await self.ask({"watch": {"entries": [position], "worker_full": True}})).suspend:
            suspension = {"entries": [position], "emitted": self.counted}
            raise Unwound({"kind": worker_pb2.OUTCOME_KIND_SUSPENDED, "suspension": suspension})

    async def gather(self, name, payloads):
        jobs = [
            {"id": str(uuid.uuid4()), "name": "conformance.echo", "payload": content(each)["data"]}
            for each in payloads
        ]
        parts = [{"gather": {"jobs": [job], "more": job is not jobs[-1]}} for job in jobs]
        entry = await self.wait(name, *parts)
        subjobs = list(entry.subjobs)
        while len(subjobs) < entry.subjob_count and self.fault != "gather":
            answer = await self.ask({"name": name, "read_subjobs": {"start": len(subjobs)}})
            subjobs += answer.subjobs.subjobs
        return [json.loads(subjob.output.data) for subjob in subjobs]


async def handle(journal, arguments, append):
    async def first():
        append(arguments["log"], "recorded")
        await journal.emit("inside", recorded=True)
        return "kept"

    async def fails():
        append(arguments["log"], "failed")
        raise ValueError("on purpose")

    await journal.read()
    if journal.lease.name == "conformance.fail":
        return await journal.record("fails", fails)
    if journal.lease.name == "conformance.gather":
        payloads = [{"value": text * arguments["times"]} for text in arguments["texts"]]
        return [f"{text[0]} {len(text)}" for text in await journal.gather("echoes", payloads)]
    await journal.emit("before")
    kept = await journal.record("first", first)
    await journal.wait("nap", {"sleep": {"seconds": arguments["seconds"]}})
    number = json.loads((await journal.wait("number", {"receive": {}})).value.data)
    await journal.emit(number)
    return [kept, number]
