import assert from "node:assert/strict";
import { once } from "node:events";
import { after, test } from "node:test";
import { trace } from "@opentelemetry/api";
import { NodeTracerProvider } from "@opentelemetry/sdk-trace-node";
import { Abort, defineJob, Snooze, type Transition } from "../src/index.js";
import { clientFor, eventually, LEASE_MS, soon, startBroker, startWorker } from "./broker.js";

const { url, kill } = await startBroker();
after(kill);

test("many jobs pass through few slots with their values intact", async (t) => {
  const next = defineJob<{ n: bigint; text: string }, [bigint, string]>("next");
  let running = 0;
  let most = 0;
  await startWorker(t, { url, concurrency: 7, compressor: "gzip" }, (worker) =>
    worker.handle(next, async ({ n, text }) => {
      most = Math.max(most, ++running);
      await new Promise(setImmediate);
      running--;
      return [n + 1n, text];
    }),
  );
  const client = clientFor(t, { url, compressor: "gzip" });
  const numbers = Array.from({ length: 200 }, (_, n) => 2n ** 53n + BigInt(n));
  const jobs = await Promise.all(numbers.map((n) => client.enqueue(next, { n, text: "東京🚀" })));
  assert.deepEqual(
    await Promise.all(jobs.map((job) => job.result(soon()))),
    numbers.map((n) => [n + 1n, "東京🚀"]),
  );
  assert.equal(most, 7);
});

test("a bad or doubled enqueue does not affect the others in its call", async (t) => {
  const idle = defineJob<{ text?: string }>("idle");
  const client = clientFor(t, { url });
  const [first, second] = await Promise.all([
    client.enqueue(idle, { text: "a" }, { idempotencyKey: "k" }),
    client.enqueue(idle, {}, { idempotencyKey: "k" }),
    assert.rejects(client.enqueue(idle, {}, { after: [{ id: crypto.randomUUID() }] }), {
      reason: "NOT_FOUND",
    }),
    assert.rejects(client.enqueue(idle, { text: "x".repeat(3e6) }), { reason: "TOO_LARGE" }),
    assert.rejects(client.enqueue(idle, {}, { delayMs: -1 }), { field: "delayMs" }),
    // @ts-expect-error: the input must fit the definition.
    client.enqueue(idle, { text: 1 }),
  ]);
  assert.deepEqual([first.duplicate, second.duplicate, second.id], [false, true, first.id]);
  assert.deepEqual(await client.payload(first.id), { text: "a" });
  await assert.rejects(first.result({ signal: AbortSignal.timeout(50) }), { name: "TimeoutError" });
  await first.cancel();
  await assert.rejects(first.result(soon()), { name: "JobFailed", state: "cancelled" });
  await assert.rejects(client.handle(crypto.randomUUID()).result(soon()), { code: "NOT_FOUND" });
});

test("a failure spends an attempt, a snooze does not, and an abort ends the job", async (t) => {
  const moody = defineJob("moody", { retry: { attempts: 3 } });
  const errors = [new Snooze(0), "text", new Snooze(0), new RangeError("no"), new Abort("give up")];
  await startWorker(t, { url }, (worker) =>
    worker.handle(moody, (_, { attempt }) => {
      throw errors[attempt - 1];
    }),
  );
  const client = clientFor(t, { url });
  const [spent, aborted] = await Promise.all([
    client.enqueue(moody, {}, { retry: { attempts: 2 } }),
    client.enqueue(moody, {}, { retry: { attempts: 9 } }),
  ]);
  await assert.rejects(spent.result(soon()), /dead_lettered: RangeError: no/);
  await assert.rejects(aborted.result(soon()), /dead_lettered: Abort: give up/);
});

test("a handler is not run again because of what it returned", async (t) => {
  const odd = defineJob<{ index: number }, unknown>("odd", { retry: { attempts: 3 } });
  const circle: unknown[] = [];
  circle.push(circle);
  const generator = (async function* () {})();
  const outputs = [circle, NaN, new Map(), { toJSON: () => assert.fail("no") }, generator];
  let calls = 0;
  await startWorker(t, { url }, (worker) =>
    worker.handle(odd, ({ index }) => {
      calls++;
      return outputs[index];
    }),
  );
  const client = clientFor(t, { url });
  for (const index of outputs.keys()) {
    const job = await client.enqueue(odd, { index });
    await assert.rejects(job.result(soon()), /dead_lettered: OutputMismatch/);
  }
  assert.equal(calls, outputs.length);
});

test("a payload that does not fit the schema fails without running the handler", async (t) => {
  const input = { parse: (): object => assert.fail("misfit") };
  const strict = defineJob("strict", { input, retry: { attempts: 1 } });
  await startWorker(t, { url }, (worker) => worker.handle(strict, () => {}));
  const job = await clientFor(t, { url }).enqueue(strict, {});
  await assert.rejects(job.result(soon()), /misfit/);
});

test("a handler that blocks the event loop for several leases keeps its job", async (t) => {
  const block = defineJob<object, number>("block");
  await startWorker(t, { url }, (worker) =>
    worker.handle(block, (_, { attempt }) => {
      if (attempt === 1)
        Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2.5 * LEASE_MS);
      return attempt;
    }),
  );
  const job = await clientFor(t, { url }).enqueue(block, {});
  assert.equal(await job.result(soon()), 1);
});

test("a handler that ignores its timeout keeps its slot until it returns", async (t) => {
  const deaf = defineJob<{ hang: boolean }, boolean>("deaf", { retry: { attempts: 1 } });
  const release = new AbortController();
  await startWorker(t, { url, concurrency: 1 }, (worker) =>
    worker.handle(deaf, async ({ hang }) => {
      if (hang) await once(release.signal, "abort");
      return release.signal.aborted;
    }),
  );
  const client = clientFor(t, { url });
  const hung = await client.enqueue(deaf, { hang: true }, { timeoutMs: 50 });
  const next = await client.enqueue(deaf, { hang: false });
  await assert.rejects(hung.result(soon()), /Timeout/);
  await assert.rejects(next.result({ signal: AbortSignal.timeout(200) }), { name: "TimeoutError" });
  release.abort();
  assert.equal(await next.result(soon()), true);
});

test("a stop lets one job finish, and hands another back with its checkpoint", async (t) => {
  const long = defineJob<{ finish: boolean }, unknown>("long", { retry: { attempts: 1 } });
  const first = await startWorker(t, { url }, (worker) =>
    worker.handle(long, async ({ finish }, job) => {
      await job.saveCheckpoint({ row: 2n ** 60n });
      job.progress(0.5, "half");
      await once(finish ? job.stopping : job.signal, "abort");
      return "first worker";
    }),
  );
  const client = clientFor(t, { url });
  const finished = await client.enqueue(long, { finish: true });
  const resumed = await client.enqueue(long, { finish: false });
  for (const job of [finished, resumed]) {
    await eventually(async () => (await job.status()).progress?.message === "half");
  }
  void first.stop({ graceMs: 60_000 });
  await finished.result(soon());
  await first.stop({ graceMs: 50 });
  assert.equal((await resumed.status()).state, "scheduled");
  await startWorker(t, { url }, (worker) => worker.handle(long, (_, job) => job.checkpoint));
  assert.equal(await finished.result(soon()), "first worker");
  assert.deepEqual(await resumed.result(soon()), { row: 2n ** 60n });
});

test("a job reads its parents' outputs in order, across pages", async (t) => {
  const part = defineJob<{ n: number }, string>("part");
  const join = defineJob<object, string[]>("join");
  await startWorker(t, { url }, (worker) =>
    worker
      .handle(part, ({ n }) => String(n).repeat(1_500_000))
      .handle(join, async (_, job) => (await job.outputs(part)).map((text) => text.slice(-1))),
  );
  const client = clientFor(t, { url });
  const after = await Promise.all([3, 1, 4, 2].map((n) => client.enqueue(part, { n })));
  const job = await client.enqueue(join, {}, { after });
  assert.deepEqual(await job.result(soon()), ["3", "1", "4", "2"]);
});

test("an observer gets a failed or stuck delivery again, and resumes after a stop", async (t) => {
  const watched = defineJob("watched");
  const options = { name: "watched", retry: { attempts: 5 }, timeoutMs: 300 };
  const seen: Transition[] = [];
  let calls = 0;
  const observe = () =>
    startWorker(t, { url }, (worker) =>
      worker.observe("watcher", options, async (transition) => {
        if (++calls === 2) throw new Error("not now");
        if (calls === 3) await new Promise(() => {});
        seen.push(transition);
      }),
    );
  const first = await observe();
  const client = clientFor(t, { url });
  const jobs = await Promise.all([1, 2, 3].map(() => client.enqueue(watched, {})));
  await eventually(() => seen.length === 3);
  await first.stop();
  await jobs[0]?.cancel();
  await observe();
  await eventually(() => seen.length >= 4);
  assert.deepEqual(
    seen.map(({ jobId, state }) => [jobId, state]),
    [...jobs.map(({ id }) => [id, "scheduled"]), [jobs[0]?.id, "cancelled"]],
  );
});

test("new observers see the first job that their own worker claims", async (t) => {
  const early = defineJob("early");
  const client = clientFor(t, { url });
  const first = await client.enqueue(early, {});
  const seen = Array.from({ length: 20 }, (): string[] => []);
  await startWorker(t, { url }, (worker) => {
    worker.handle(early, () => {});
    for (const [index, states] of seen.entries()) {
      worker.observe(`early-${index}`, { name: "early" }, ({ state }) => states.push(state));
    }
  });
  // A worker is ready before its first claim, which this marker could otherwise pass.
  await first.result(soon());
  await client.enqueue(early, {}, { delayMs: 3_600_000 });
  await eventually(() => seen.every((states) => states.includes("scheduled")));
  assert.equal(seen.filter((states) => states.includes("leased")).length, seen.length);
});

test("a handler runs in the trace that enqueued its job", async (t) => {
  new NodeTracerProvider().register();
  t.after(() => trace.disable());
  const traced = defineJob<object, string | undefined>("traced");
  await startWorker(t, { url }, (worker) =>
    worker.handle(traced, () => trace.getActiveSpan()?.spanContext().traceId),
  );
  await trace.getTracer("test").startActiveSpan("request", async (span) => {
    const job = await clientFor(t, { url }).enqueue(traced, {});
    assert.equal(await job.result(soon()), span.spanContext().traceId);
  });
});
