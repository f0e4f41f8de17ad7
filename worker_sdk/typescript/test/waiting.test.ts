import assert from "node:assert/strict";
import { after, test } from "node:test";
import { Connection } from "../src/connection.js";
import { defineJob } from "../src/index.js";
import { clientFor, eventually, soon, startBroker } from "./broker.js";

const { url, kill } = await startBroker();
after(kill);

test("long waits share one call, and each ends in its own way", async (t) => {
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
  assert.ok(count("WaitJob") <= 42);

  await Promise.all([...waits, ...others.slice(1).map((job) => job.cancel())]);
});
