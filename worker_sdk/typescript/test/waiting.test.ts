import assert from "node:assert/strict";
import { after, test } from "node:test";
import { Connection } from "../src/connection.js";
import { type BrokerError, defineJob, JobFailed } from "../src/index.js";
import { clientFor, eventually, soon, startBroker, startWorker } from "./broker.js";

const { url, kill } = await startBroker();
after(kill);

test("concurrent waits share one call, and each ends in its own way", async (t) => {
  const { mock } = t.mock.method(Connection.prototype, "call");
  const count = (name: string) => mock.calls.filter((c) => c.arguments[0]?.name === name).length;
  const client = clientFor(t, { url });
  const enqueue = () => client.enqueue(defineJob<object>("idle"), {});
  const [first, ...others] = await Promise.all([enqueue(), ...Array.from({ length: 39 }, enqueue)]);
  const leaving = new AbortController();
  const left = assert.rejects(first.result(leaving), /left/);
  const waits = others.map((job) => assert.rejects(job.result(soon()), { state: "cancelled" }));

  await eventually(() => count("WatchJobs") > 0);
  leaving.abort(new Error("left"));
  await left;
  await others[0]?.cancel();
  await waits[0];
  assert.ok(count("WaitJob") <= 1);

  await Promise.all([...waits, ...others.slice(1).map((job) => job.cancel())]);
});

test("results come in order and in few calls, with errors in place if asked", async (t) => {
  const client = clientFor(t, { url });
  const echo = defineJob<{ n: number }, number>("echo");
  const numbers = Array.from({ length: 1_200 }, (_, n) => n);
  const jobs = await Promise.all(numbers.map((n) => client.enqueue(echo, { n })));
  const idle = await client.enqueue(defineJob<object, number>("idle"), {});
  await startWorker(t, { url, concurrency: 500 }, (worker) => worker.handle(echo, ({ n }) => n));
  assert.deepEqual(await client.results(jobs, soon()), numbers);

  const { mock } = t.mock.method(Connection.prototype, "call");
  assert.deepEqual(await client.results([...jobs, ...jobs]), [...numbers, ...numbers]);
  assert.equal(mock.callCount(), 10);

  const some = [...jobs.slice(0, 5), idle];
  await assert.rejects(client.results(some, { signal: AbortSignal.timeout(50) }), /timeout/);
  await idle.cancel();
  await assert.rejects(client.results(some), { state: "cancelled" });
  const absent = client.handle(crypto.randomUUID(), echo);
  const [missing, ...found] = await client.results([absent, ...some], { returnErrors: true });
  assert.equal((missing as BrokerError).code, "NOT_FOUND");
  assert.ok(found.pop() instanceof JobFailed);
  assert.deepEqual(found, [0, 1, 2, 3, 4]);
});
