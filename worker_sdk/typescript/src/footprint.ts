/**
 * Estimates the memory that JSON would take once parsed, without parsing it.
 *
 * Thirty megabytes of `[],` compress to 30 kB. Real data that takes much memory does not compress
 * so well, so what is allowed grows with the compressed size. The Python SDK's footprint.py gives
 * the same estimates.
 */

import { MAX_CONTENT_BYTES } from "./limits.js";

const FREE_BYTES = 192 * 1024 * 1024;
const PER_COMPRESSED_BYTE = 128;
const [QUOTE, BACKSLASH, COMMA, COLON, BRACKET, BRACE] = Buffer.from('"\\,:[{');

/** Never true of what could have been sent without compression. */
export function isTooDense(json: Uint8Array, compressedSize: number): boolean {
  const allowance = FREE_BYTES + PER_COMPRESSED_BYTE * compressedSize;
  return json.length > MAX_CONTENT_BYTES && estimate(json) > allowance;
}

function estimate(json: Uint8Array): number {
  let [commas, lists, objects, pairs, strings] = [0, 0, 0, 0, 0];
  for (let at = 0; at < json.length; at++) {
    const byte = json[at];
    if (byte === QUOTE) {
      strings++;
      for (at++; at < json.length && json[at] !== QUOTE; at++) if (json[at] === BACKSLASH) at++;
    } else if (byte === COMMA) commas++;
    else if (byte === COLON) pairs++;
    else if (byte === BRACKET) lists++;
    else if (byte === BRACE) objects++;
  }
  // The names of fields are shared, and an empty object has no table.
  const [tables, texts] = [Math.min(objects, pairs), Math.max(strings - pairs, 0)];
  return 8 * commas + 64 * (lists + objects) + 120 * tables + 48 * texts;
}
