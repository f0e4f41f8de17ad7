import assert from "node:assert/strict";
import { once } from "node:events";
import { constants, createServer, type ServerHttp2Stream } from "node:http2";
import type { AddressInfo } from "node:net";
import { test } from "node:test";
import { defineJob } from "../src/index.js";
import { clientFor, startBroker } from "./broker.js";

type Answer = (stream: ServerHttp2Stream) => void;

const ping = defineJob<object, number>("ping");
const GRPC = { ":status": 200, "content-type": "application/grpc" };
const page = (code: number) => (stream: ServerHttp2Stream) => {
  stream.respond({ ":status": code, "content-type": "text/html" });
  stream.end("<html></html>");
};
const ended = (code: number, message: string) => (stream: ServerHttp2Stream) =>
  stream.respond({ ...GRPC, "grpc-status": code, "grpc-message": message }, { endStream: true });

const PASSING: Record<string, Answer> = {
  "HTTP 500": page(500),
  "HTTP 500 with no page": (stream) => stream.respond({ ":status": 500 }, { endStream: true }),
  "HTTP 521": page(521),
  "no trailers": (stream) => {
    stream.respond(GRPC);
    stream.end();
  },
  "a removed stream": ended(2, "Stream removed"),
  "a calming reset": (stream) => stream.close(constants.NGHTTP2_ENHANCE_YOUR_CALM),
};
const LASTING: Record<string, Answer> = {
  "a fault in the broker": ended(2, "Unexpected <class 'KeyError'>: 'Stream removed'"),
  "a full store": ended(8, "the store is full"),
};

test("a call moves on from a proxy in trouble, but not from a lasting fault", async (t) => {
  const broker = await startBroker("memory://");
  t.after(broker.kill);
  for (const [name, answer] of Object.entries({ ...PASSING, ...LASTING })) {
    await t.test(name, async (t) => {
      let requests = 0;
      const proxy = createServer().on("stream", (stream: ServerHttp2Stream) => {
        requests++;
        stream.on("error", () => {}).resume();
        answer(stream);
      });
      await once(proxy.listen(0, "127.0.0.1"), "listening");
      t.after(() => proxy.close());
      const url = `127.0.0.1:${(proxy.address() as AddressInfo).port},${broker.url}`;
      const enqueued = clientFor(t, { url }).enqueue(ping, {});
      await (name in PASSING ? enqueued : assert.rejects(enqueued));
      assert.equal(requests, 1);
    });
  }
});
