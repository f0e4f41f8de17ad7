"""nginx answers pings itself, so a broker that freezes behind it shows only by its silence."""

import asyncio
import threading
import time
import types

import pytest

from harness import PATIENCE, aeventually, eventually
from harness.nginx import start_nginx
from harness.typescript import DIST, needs_typescript, start_script
from wakeline import State
from wakeline.outbox import MemoryPublisher
from wakeline.outbox.forwarder import Forwarder
from wakeline.transport import connection, stubs
from wakeline_broker.rpc.jobs import JobService

pytestmark = pytest.mark.drill

LEASE = 30


@pytest.fixture
def start_site(postgres_url, start_broker, processes, vacant_address):
    """Two brokers behind nginx. All connections are with the first until `freeze()`."""

    def start(**options):
        second = start_broker(postgres_url, lease=LEASE)
        second.kill()
        first = start_broker(postgres_url, lease=LEASE)
        start_nginx(processes, vacant_address, [first.address, second.address], **options)

        def freeze():
            # nginx chooses anew for each call, but leaves the open ones where they are.
            first.freeze()
            second.start()

        return types.SimpleNamespace(address=vacant_address, freeze=freeze, second=second)

    return start


def on_thread(function, *arguments):
    """Unlike an executor's, this thread does not hold up the run if it never returns."""
    results = []
    threading.Thread(target=lambda: results.append(function(*arguments)), daemon=True).start()
    return results


async def test_waits_tails_a_worker_and_its_observer_leave_a_frozen_broker(
    start_site, stage, make_app
):
    site = start_site()
    stage.worker("worker", site.address, app="observing")
    running = make_app(site.address).enqueue("echo", {"value": 1, "gate": "frozen"})
    stage.wait_for_start(running.id)
    ends = {"states": [State.SUCCEEDED]}
    forwarder = Forwarder(make_app(site.address), "out", publisher := MemoryPublisher(), **ends)

    async with make_app(site.address).atail(**ends) as atail, asyncio.timeout(PATIENCE):
        with make_app(site.address).tail(**ends) as tail:
            forwarding = asyncio.create_task(forwarder.run())
            await forwarder.subscribed.wait()
            tailed = on_thread(lambda: next(tail).job_id)
            waited = on_thread(make_app(site.address).handle(running.id).result)
            awaited = asyncio.create_task(make_app(site.address).handle(running.id).aresult())
            await asyncio.sleep(0.5)  # For the waits to arrive. One that is late tests less.
            await asyncio.to_thread(site.freeze)
            stage.open_gate("frozen")

            assert (await anext(atail)).job_id == running.id
            assert await awaited == 1
            await aeventually(lambda: tailed and waited and publisher.published)
            forwarding.cancel()
            await asyncio.wait([forwarding])

    assert (tailed, waited) == ([running.id], [1])
    eventually(lambda: "SUCCEEDED" in stage.observed(running.id))
    assert stage.starts(running.id) == [("worker", 1)]


async def test_every_client_gets_through_and_then_stays_with_the_broker_that_answers(
    start_site, make_app, monkeypatch
):
    # No attempt times out, after which any client would try again. Only a lookout can end one.
    monkeypatch.setattr(stubs, "ATTEMPT_TIMEOUT", 3600)
    monkeypatch.setitem(connection.Connection.rpc.__kwdefaults__, "timeout", 3600)
    site = start_site()
    apps = [make_app(site.address) for _ in range(12)]
    site.freeze()

    def enqueue_often(app):
        handles = [app.enqueue("job") for _ in range(20)]
        return handles + app.enqueue_many([app.call("job")] * 20)

    async def aenqueue_often(app):
        return [await app.aenqueue("job") for _ in range(40)]

    async with asyncio.timeout(PATIENCE):
        blocking = [on_thread(enqueue_often, app) for app in apps[:6]]
        await asyncio.gather(*map(aenqueue_often, apps[6:]))
        await aeventually(lambda: all(blocking))
    assert len(list(make_app(site.second.address).admin.jobs())) == 12 * 40


def test_a_worker_keeps_its_lease_where_each_stream_may_go_to_another_broker(
    start_site, stage, make_app
):
    site = start_site(balance="")
    stage.worker("worker", site.address)
    running = make_app(site.address).enqueue("echo", {"value": 1, "gate": "frozen"})
    stage.wait_for_start(running.id)
    site.freeze()
    stage.open_gate("frozen")

    app = make_app(site.second.address)
    assert app.handle(running.id).result(PATIENCE) == 1
    assert app.enqueue("echo", {"value": 2}).result(PATIENCE) == 2
    assert stage.starts(running.id) == [("worker", 1)]


@pytest.mark.parametrize("wait", ["for its store", "with its loop blocked"])
def test_a_call_to_a_slow_broker_is_sent_once(
    wait, monkeypatch, start_quick_broker, processes, vacant_address, make_app
):
    enqueue, arrivals = JobService.Enqueue, []

    async def slow(self, *arguments):
        arrivals.append(self)
        if wait == "for its store":
            await asyncio.sleep(9)
        else:
            time.sleep(9)
        return await enqueue(self, *arguments)

    monkeypatch.setattr(JobService, "Enqueue", slow)
    # A blocked broker is left for another that answers, so it is given none.
    brokers = [start_quick_broker().address for _ in range(2 if wait == "for its store" else 1)]
    start_nginx(processes, vacant_address, brokers)
    make_app(vacant_address).enqueue("job")
    assert len(arrivals) == 1


TYPESCRIPT = """
import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import { setTimeout as sleep } from "node:timers/promises";

const job = defineJob("gated");
const worker = new Worker();
worker.handle(job, async (_, { attempt }) => {
  console.log("started");
  while (!existsSync("frozen.gate")) await sleep(50);
  return attempt;
});
const observed = new Promise((done) => worker.observe("ends", { states: ["succeeded"] }, done));
const running = worker.run();
await new Promise((resolve) => worker.once("ready", resolve));
const handle = await new Client().enqueue(job, {});
const result = handle.result();
while (!existsSync("frozen.gate")) await sleep(50);

// No attempt times out, after which any client would try again. Only a lookout can end one.
const channel = createRequire(SDK)("@grpc/grpc-js").Client.prototype;
const { makeUnaryRequest } = channel;
channel.makeUnaryRequest = function (path, ...rest) {
  if (path.endsWith("/GetJob")) rest[4].deadline = Infinity;
  return makeUnaryRequest.call(this, path, ...rest);
};
const clients = Array.from({ length: 8 }, () => new Client());
await Promise.all(clients.map(async (client) => {
  for (let n = 0; n < 10; n++) await client.handle(handle.id).status();
}));
console.log("attempt", await result, (await observed).state);
process.exit(0);
"""


@needs_typescript
def test_the_typescript_sdk_leaves_a_frozen_broker(start_site, stage, processes):
    site = start_site()
    script = start_script(
        processes, f'const SDK = "{DIST.as_uri()}/";{TYPESCRIPT}', url=site.address
    )
    script.wait_for_output("started")
    site.freeze()
    stage.open_gate("frozen")
    script.wait_for_output("attempt 1 succeeded")
