import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { describe, test } from "node:test";
import { setTimeout as pause } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { call, defineJob, Stopped, Suspended } from "../src/index.js";
import {
  clientFor,
  eventually,
  freeAddress,
  PACKAGE,
  scratch,
  soon,
  startBrokerAt,
  startWorker,
} from "./broker.js";
import { broker, emitted, NAP_MS, run, start, suspended } from "./durable.js";

const { url } = broker;

describe("unwinding", { concurrency: true }, () => {
  test("a suspension holds though it is caught, and no clean-up is recorded or emitted early", async () => {
    const caught: unknown[] = [];
    const cleaned: number[] = [];
    const handle = await start(async (job) => {
      try {
        return await job.receive("go");
      } catch (error) {
        return caught.push(error);
      } finally {
        job.emit(job.attempt);
        await job.record("clean", () => cleaned.push(job.attempt)).catch((e) => caught.push(e));
      }
    });
    await suspended(handle);
    await handle.sendSignal("go", "signalled");
    assert.equal(await handle.result(soon()), "signalled");
    assert.deepEqual(
      caught.map((error) => error instanceof Suspended),
      [true, true],
    );
    assert.deepEqual([cleaned, await emitted(handle)], [[2], [2]]);
  });

  test("a caught failure still fails the attempt, once the functions beside it are recorded", async () => {
    const events: string[] = [];
    const output = await run(async (job) => {
      const slow = async () => {
        await pause(200);
        events.push("slow");
      };
      const flaky = () => assert.ok(events.push("flaky") > 1, "not yet");
      try {
        await Promise.all([job.record("slow", slow), job.record("flaky", flaky)]);
        return "recorded";
      } catch (error) {
        assert.ok(error instanceof Stopped);
        return "caught";
      }
    }, 2);
    assert.deepEqual([output, events], ["recorded", ["flaky", "slow", "flaky"]]);
  });

  test("a cancel that unwinds a call holds though it is caught", async () => {
    let running = false;
    const handle = await start(async (job) => {
      const half = () => {
        running = true;
        return once(job.signal, "abort");
      };
      return job.record("half", half).catch(() => "fallback");
    });
    await eventually(() => running);
    await handle.cancel();
    await assert.rejects(handle.result(soon()), { state: "cancelled" });
  });

  test("a job does not suspend while a function runs beside its wait", async () => {
    const attempts: number[] = [];
    await run(async (job) => {
      const chain = async () => {
        for (const name of ["a", "b", "c"])
          await job.record(name, () => pause(100).then(() => attempts.push(job.attempt)));
      };
      await Promise.all([job.sleep("long", 2 * NAP_MS), chain()]);
    });
    assert.deepEqual(attempts, [1, 1, 1]);
  });

  test("a loop that catches everything and calls again is left behind, and its job suspends", async () => {
    const handle = await start(async (job) => {
      for (;;) {
        try {
          return await job.receive("go");
        } catch {}
      }
    });
    await suspended(handle);
    await handle.sendSignal("go", 1);
    assert.equal(await handle.result(soon()), 1);
  });

  test("a branch that nothing awaits does not end the process, and another rejection does", async () => {
    const script = `
      import { Client, defineJob, Worker } from "${pathToFileURL(join(PACKAGE, "dist/src/index.js"))}";
      const both = defineJob("both");
      new Worker().handle(both, async (_, job) => {
        const [a, b] = ["a", "b"].map(async (name) => { await job.sleep(name, ${2 * NAP_MS}); });
        await a;
        await b;
        return job.attempt > 1;
      }).run();
      console.log(await (await new Client().enqueue(both, {})).result());
      Promise.reject(new Error("the application's own"));`;
    const options = { env: { ...process.env, WAKELINE_URL: url }, timeout: 60_000 };
    await assert.rejects(
      promisify(execFile)(process.execPath, ["--input-type=module", "-e", script], options),
      { code: 1, stdout: "true\n", stderr: /the application's own/ },
    );
  });

  test("an owner shares one slot with its subjobs, and a stop suspends a short wait", async (t) => {
    const tree = defineJob<{ depth: number }, number>("tree");
    const waiter = defineJob<object, unknown>("waiter", { retry: { attempts: 1 } });
    const events: unknown[] = [];
    const worker = await startWorker(t, { url, concurrency: 1 }, (worker) =>
      worker
        .handle(tree, async ({ depth }, job) => {
          if (!depth) return 1;
          const half = call(tree, { depth: depth - 1 });
          const [left, right] = await job.gather("halves", [half, half]);
          return left + right;
        })
        .handle(waiter, async (_, job) => {
          events.push("began");
          await once(job.stopping, "abort");
          await job.receive("never").catch((error) => events.push(error.reason));
        }),
    );
    const client = clientFor(t, { url });
    assert.equal(await (await client.enqueue(tree, { depth: 2 })).result(soon()), 4);
    await client.enqueue(waiter, {});
    await eventually(() => events.length > 0);
    await worker.stop();
    assert.deepEqual(events, ["began", "suspended"]);
  });
});

test("calls and readers go on through a restart of the broker", async (t) => {
  const [url, store] = [await freeAddress(), `sqlite:///${join(scratch(t), "store.db")}`];
  const first = await startBrokerAt(url, store, "--auto-migrate");
  t.after(first.kill);
  const steady = defineJob<object, number>("steady");
  let runs = 0;
  let killed: Promise<void> | undefined;
  await startWorker(t, { url }, (worker) =>
    worker.handle(steady, async (_, job) => {
      job.emit("before");
      await job.record("during", async () => {
        runs++;
        await eventually(() => killed !== undefined);
        await killed;
        job.emit("during");
      });
      job.emit("after");
      return job.attempt;
    }),
  );
  const handle = await clientFor(t, { url }).enqueue(steady, {});
  const values: unknown[] = [];
  for await (const { value } of handle.stream(soon())) {
    if (values.push(value) > 1) continue;
    killed = first.kill();
    await killed;
    t.after((await startBrokerAt(url, store)).kill);
  }
  assert.deepEqual([values, runs], [["before", "during", "after"], 1]);
});
