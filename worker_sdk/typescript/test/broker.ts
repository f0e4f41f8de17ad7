/** Real brokers on loopback, and clients and workers that end with their test. */

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { type AddressInfo, connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { TestContext } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { Client, type ClientOptions, Worker, type WorkerOptions } from "../src/index.js";

export const PACKAGE = fileURLToPath(new URL("../..", import.meta.url));
export const ROOT = join(PACKAGE, "../..");
export const WAKELINE = join(ROOT, ".venv/bin/wakeline");
export const LEASE_MS = 2_000;

export interface Broker {
  url: string;
  kill(): Promise<void>;
}

/** Nothing holds the port afterwards, so `npm test` runs one file at a time. */
export async function freeAddress(): Promise<string> {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  return `127.0.0.1:${port}`;
}

export async function startBroker(store = "memory://", ...options: string[]): Promise<Broker> {
  return startBrokerAt(await freeAddress(), store, ...options);
}

export async function startBrokerAt(
  url: string,
  store: string,
  ...options: string[]
): Promise<Broker> {
  const lease = options.includes("--lease") ? [] : ["--lease", `${LEASE_MS / 1000}s`];
  const settings = ["--store", store, "--listen", url, ...lease];
  const child = spawn(WAKELINE, ["broker", ...settings, "--dashboard", "off", ...options], {
    stdio: ["ignore", "ignore", "pipe"],
  });
  let log = "";
  child.stderr.on("data", (text) => {
    log += text;
  });
  const exited = once(child, "exit");
  process.once("exit", () => child.kill("SIGKILL"));
  await eventually(() => {
    if (child.exitCode !== null) throw new Error(`the broker exited:\n${log}`);
    return isListening(url);
  });
  return {
    url,
    async kill() {
      child.kill("SIGKILL");
      await exited;
    },
  };
}

function isListening(url: string): Promise<boolean> {
  const socket = connect(Number(url.split(":")[1]), "127.0.0.1");
  return once(socket, "connect")
    .then(
      () => true,
      () => false,
    )
    .finally(() => socket.destroy());
}

export async function eventually(condition: () => boolean | Promise<boolean>): Promise<void> {
  const deadline = Date.now() + 60_000;
  while (!(await condition())) {
    if (Date.now() > deadline) throw new Error(`never true: ${condition}`);
    await sleep(20);
  }
}

/** A limit for a wait, so that a fault fails its test and does not hang it. */
export function soon(): { signal: AbortSignal } {
  return { signal: AbortSignal.timeout(60_000) };
}

export function scratch(t: TestContext): string {
  const folder = mkdtempSync(join(tmpdir(), "wakeline-"));
  t.after(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

export function clientFor(t: TestContext, options: ClientOptions): Client {
  const client = new Client(options);
  t.after(() => client.close());
  return client;
}

export async function startWorker(
  t: TestContext,
  options: WorkerOptions,
  declare: (worker: Worker) => void,
): Promise<Worker> {
  const worker = new Worker({ handleSignals: false, logger: { warn() {} }, ...options });
  declare(worker);
  t.after(() => worker.stop({ graceMs: 0 }));
  await Promise.race([once(worker, "ready", soon()), worker.run()]);
  return worker;
}
