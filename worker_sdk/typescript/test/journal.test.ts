import assert from "node:assert/strict";
import { once } from "node:events";
import { describe, test } from "node:test";
import { setTimeout as pause } from "node:timers/promises";
import { Abort, call, JobFailed, RecordFailed, SignalTimeout, Snooze } from "../src/index.js";
import { eventually, soon } from "./broker.js";
import { echo, emitted, integer, NAP_MS, run, start, suspended } from "./durable.js";

// One at a time: the large ones would hold up the event loop while others count time.
describe("journal calls", () => {
  test("a replay gets the first run's values, in any order, and runs nothing again", async () => {
    const seen: unknown[] = [];
    let runs = 0;
    const date = { parse: (text: unknown) => new Date(String(text)) };
    await run(async (job) => {
      const early = job.attempt === 2 && (await job.record("nothing", () => void runs++));
      const plain: { at: string; big: number | bigint } = await job.record("plain", async () => {
        runs++;
        return { at: new Date(0), big: 2n ** 60n };
      });
      const rebuilt: Date = await job.record("date", () => new Date(++runs), { schema: date });
      const nothing = job.attempt === 1 ? await job.record("nothing", () => void runs++) : early;
      seen.push([plain, rebuilt, nothing]);
      await job.sleep("nap", 2 * NAP_MS);
      // @ts-expect-error: a Date comes back as a string.
      (await job.record("typed", () => new Date())) satisfies Date;
    });
    const expected = [{ at: "1970-01-01T00:00:00.000Z", big: 2n ** 60n }, new Date(2), undefined];
    assert.deepEqual([runs, seen[0], seen.at(-1)], [3, expected, expected]);
    assert.equal(seen.length, 2);
  });

  test("a journal of many pages is read whole", async () => {
    let runs = 0;
    const total = await run(async (job) => {
      const sizes = [...Array(3).fill(1_500_000), ...Array(1_500).fill(1)];
      const texts = await Promise.all(
        sizes.map((size, n) => job.record(`${n}`, () => "x".repeat(++runs && size))),
      );
      if (job.attempt === 1) throw new Snooze(0);
      return texts.join("").length;
    });
    assert.deepEqual([runs, total], [1_503, 4_501_500]);
  });

  test("a new entry refills the retries, and the last failure is recorded for every replay", async () => {
    const last: boolean[] = [];
    const output = await run(async (job) => {
      await job.record("flaky", () => assert.ok(job.attempt > 1));
      const failure = await job
        .record("broken", () => {
          last.push(job.isLastAttempt);
          throw new RangeError("no");
        })
        .catch((error) => error instanceof RecordFailed && error.failure.type);
      if (job.attempt === 3) throw new Snooze(0);
      return [job.attempt, failure];
    }, 2);
    assert.deepEqual(output, [4, "RangeError"]);
    assert.deepEqual(last, [false, true]);
  });

  test("a recorded failure that is not caught, or is wrapped, dead-letters the job at once", async () => {
    const abort = () => Promise.reject(new Abort("no"));
    const wrap = (cause: unknown) => Promise.reject(new Error("wrapped", { cause }));
    for (const [script, message] of [
      [(job) => job.record("a", abort), /RecordFailed: the recorded call 'a' failed: Abort: no/],
      [(job) => job.record("a", abort).catch(wrap), /wrapped/],
      [(job) => job.record("a", () => "x".repeat(3e6)), /over the limit of 2097152/],
      [(job) => job.record("a", () => new Map()), /OutputMismatch/],
      [(job) => job.record("a", () => "text", { schema: integer }), /not a number/],
      [(job) => job.receive("a", { timeoutMs: 0 }), /SignalTimeout/],
      [(job) => job.gather("a", [call(echo, { text: "" })]), /JobFailed.*RangeError/],
    ] satisfies [Parameters<typeof start>[0], RegExp][]) {
      const handle = await start(script, { retry: { attempts: 5 } });
      await assert.rejects(handle.result(soon()), message);
      assert.equal((await handle.status()).attempt, 1);
    }
  });

  test("a mistaken call is refused with its remedy", async () => {
    await run(async (job) => {
      await job.record("a", () => assert.rejects(job.sleep("b", 0), /inside a recorded function/));
      await assert.rejects(job.sleep("a", 0), /used twice/);
      await assert.rejects(job.receive("a"), /used twice/);
      await assert.rejects(job.sleep("", 0), { field: "name" });
      const first = job.receive("s", { timeoutMs: 0 });
      await assert.rejects(job.receive("s"), /twice at once/);
      await assert.rejects(first, SignalTimeout);
      const shared = call(echo, { text: "a" }, { idempotencyKey: "k" });
      await assert.rejects(job.gather("g", [shared]), { field: "idempotencyKey" });
      assert.throws(() => job.emit("x".repeat(3e6)), { reason: "TOO_LARGE" });
      // @ts-expect-error: a schema has a parse method.
      assert.throws(() => job.receive("t", { schema: Number }), { field: "schema" });
      // @ts-expect-error: the input must fit the definition.
      call(echo, { text: 1 });
    });
  });

  test("an entry that does not fit new code fails the attempt, and fits the old code still", async () => {
    const failures: unknown[] = [];
    const handle = await start(
      async (job) => {
        if (job.attempt > 1) failures.push((await handle.status()).failure?.message);
        if (job.attempt === 2) return job.record("a", () => 1, { schema: integer }).catch(() => 0);
        if (job.attempt === 3) return job.sleep("a", 0).catch(() => 0);
        if (job.attempt === 4) return job.gather("g", [call(echo, { text: "a" })]).catch(() => 0);
        const kept = await job.record("a", () => `from attempt ${job.attempt}`);
        await job.gather("g", []);
        if (job.attempt === 1) throw new Snooze(0);
        return kept;
      },
      { retry: { attempts: 9 } },
    );
    assert.equal(await handle.result(soon()), "from attempt 1");
    assert.match(failures.join(), /not a number.*made by record.*has 0 subjobs, and not 1/);
  });

  test("signals come once and in order, early or late, and a misfit is passed over", async () => {
    const handle = await start(async (job) => {
      const next = (): Promise<number> => job.receive("n", { schema: integer });
      return [await next(), await next(), await next()];
    });
    for (const value of [1, "two", 2]) await handle.sendSignal("n", value);
    await eventually(async () => (await handle.status()).attempt > 0);
    await eventually(async () => (await handle.status()).state === "scheduled");
    await handle.sendSignal("n", 3);
    assert.deepEqual(await handle.result(soon()), [1, 2, 3]);
    await assert.rejects(handle.sendSignal("n", 4), { code: "FAILED_PRECONDITION" });
  });

  test("waits do not count towards a job's timeout", async () => {
    const handle = await start(
      async (job) => {
        for (let n = 0; n < 8; n++) await job.sleep(`nap ${n}`, 400);
      },
      { timeoutMs: 2_500 },
    );
    await handle.result(soon());
  });

  test("subjobs are made once, and large ones come back in order", async () => {
    const spawned = new Set<string>();
    const output = await run(async (job) => {
      const other = await job.spawn("other", call(echo, { text: "spawned" }));
      spawned.add(other.id);
      const large = ["a", "b", "c", "d"].map((text) => call(echo, { text: text.repeat(1.5e6) }));
      const texts: string[] = await job.gather("large", large);
      const mixed = [call(echo, { text: "" }), call(echo, { text: "e" })] as const;
      const [failed, fine] = await job.gather("mixed", mixed, { returnErrors: true });
      if (spawned.size === 1 && job.attempt === 1) throw new Snooze(0);
      const why = failed instanceof JobFailed && failed.failure?.type;
      return [...texts.map((text) => text.at(-1)), why, fine, await other.result(soon())];
    });
    assert.deepEqual(output, ["a", "b", "c", "d", "RangeError", "e", "spawned"]);
    assert.equal(spawned.size, 1);
  });

  test("a cancel ends a short wait, and what a function returns after it is not recorded", async () => {
    const reasons: unknown[] = [];
    let began = false;
    const handle = await start(async (job) => {
      const half = job.record("half", async () => {
        began = true;
        await once(job.signal, "abort");
      });
      for (const each of await Promise.allSettled([half, job.receive("never")]))
        reasons.push(each.status === "rejected" && each.reason.reason);
      job.signal.throwIfAborted();
    });
    await eventually(() => began);
    await handle.cancel();
    await assert.rejects(handle.result(soon()), { state: "cancelled" });
    assert.deepEqual(reasons, ["cancel", "cancel"]);
  });

  test("a resumed job repeats no item and loses none, whichever branch goes on first", async () => {
    const handle = await start(async (job) => {
      job.emit("first");
      await job.record("a", () => job.emit("recorded"));
      await Promise.all([
        job.receive("go").then(() => job.emit("new")),
        (async () => {
          await pause(300);
          job.emit("slow");
          await job.receive("end");
        })(),
      ]);
      await job.record("b", () => job.emit("recorded later"));
    });
    await suspended(handle);
    await handle.sendSignal("go");
    await suspended(handle, 2);
    await handle.sendSignal("end");
    assert.deepEqual(await emitted(handle), ["first", "recorded", "slow", "new", "recorded later"]);
  });

  test("a replay that emits less than before loses no new item", async () => {
    const handle = await start(async (job) => {
      if (job.attempt === 1) for (const old of [1, 2]) job.emit(old);
      await job.receive("go");
      job.emit("new");
    });
    await suspended(handle);
    await handle.sendSignal("go");
    assert.deepEqual(await emitted(handle), [1, 2, "new"]);
  });

  test("a deploy that adds a call repeats no item and loses none", async () => {
    const deploy = async (keepsTheWait: boolean) => {
      const handle = await start(async (job) => {
        const deployed = job.attempt > 1;
        if (deployed) await job.record("added", () => 1);
        if (!deployed || keepsTheWait) {
          job.emit("old");
          await job.sleep("rest", NAP_MS);
        }
        job.emit("new");
      });
      assert.deepEqual(await emitted(handle), ["old", "new"]);
    };
    await Promise.all([deploy(true), deploy(false)]);
  });

  test("a reader starts from a position, and is told where an attempt began again", async () => {
    const handle = await start(
      (job) => {
        for (let n = 0; n < 1_000; n++) job.emit(n);
        assert.equal(job.attempt, 2);
      },
      { retry: { attempts: 2 } },
    );
    await handle.result(soon()); // A position that the job has yet to reach is refused.
    const items: [number, number, boolean][] = [];
    for await (const item of handle.stream({ after: 999, schema: integer, ...soon() }))
      items.push([item.value, item.position, item.restarted]);
    assert.equal(items.length, 1_001);
    assert.deepEqual(items.slice(0, 3), [
      [999, 1_000, false],
      [0, 1_001, true],
      [1, 1_002, false],
    ]);
  });
});
