import assert from "node:assert/strict";
import { after, test } from "node:test";
import { defineJob, Snooze } from "../src/index.js";
import { clientFor, soon, startBroker, startWorker } from "./broker.js";

const { url, kill } = await startBroker();
after(kill);

test("each attempt sees its job's headers, tags, enqueue time and whether it is the last", async (t) => {
  const doomed = defineJob("doomed", { retry: { attempts: 2, backoffMs: 0 } });
  const seen: unknown[] = [];
  const times = new Set<number>();
  await startWorker(t, { url }, (worker) =>
    worker.handle(doomed, (_, { attempt, headers, tags, enqueuedAt, isLastAttempt }) => {
      seen.push([headers, tags, isLastAttempt]);
      times.add(enqueuedAt.getTime());
      throw attempt === 1 ? new Snooze(0) : new Error("no");
    }),
  );
  const [headers, tags] = [{ "request-id": "é-17", empty: "" }, ["a", "b"]];
  const job = await clientFor(t, { url }).enqueue(doomed, {}, { headers, tags });
  await assert.rejects(job.result(soon()), /dead_lettered/);
  const hoursAgo = [...times].map((time) => Math.round(Math.abs(Date.now() - time) / 3_600_000));
  assert.deepEqual(hoursAgo, [0]);
  assert.deepEqual(
    seen,
    [false, false, true].map((last) => [headers, tags, last]),
  );
});

test("the last progress arrives with a success and with a failure", async (t) => {
  const brisk = defineJob<{ fail: boolean }>("brisk", { retry: { attempts: 1 } });
  await startWorker(t, { url }, (worker) =>
    worker.handle(brisk, ({ fail }, job) => {
      job.progress(0.5);
      job.progress(1, "done");
      if (fail) throw new Error("no");
    }),
  );
  const client = clientFor(t, { url });
  for (const fail of [false, true]) {
    const job = await client.enqueue(brisk, { fail });
    await Promise.allSettled([job.result(soon())]);
    assert.deepEqual((await job.status()).progress, { fraction: 1, message: "done" });
  }
});

test("headers that cannot travel are refused, and their values are not shown", async (t) => {
  const client = clientFor(t, { url });
  const largest = Object.fromEntries([..."abcdefghijklmnop"].map((name) => [name, "v".repeat(63)]));
  for (const [headers, words] of [
    [new Map([["a", "hush"]]), /plain object/],
    [new Headers({ a: "hush" }), /plain object/],
    [{ a: 7 }, /'a' is not plain text/],
    [{ a: undefined }, /'a' is not plain text/],
    [{ a: "hush\n" }, /'a' is not plain text/],
    [{ a: "hush\ud800" }, /'a' is not plain text/],
    [{ "": "hush" }, /non-empty/],
    [{ ...largest, q: "" }, /17 items/],
    [{ a: "hush".repeat(256) }, /1025 bytes/],
  ] as [Record<string, string>, RegExp][]) {
    await assert.rejects(client.enqueue(defineJob("idle"), {}, { headers }), (error: Error) => {
      assert.match(error.message, words);
      assert.doesNotMatch(error.message, /hush/);
      return error.name === "Refused";
    });
  }
  const headers = { ...largest, traceparent: "p".repeat(55), tracestate: "s".repeat(512) };
  await client.enqueue(defineJob("idle"), {}, { headers });
});
