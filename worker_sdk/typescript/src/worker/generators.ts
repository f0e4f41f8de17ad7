import { types } from "node:util";

/** Throws for what a generator function returns, since calling one does not run its body. */
export function checkRan(returned: unknown): void {
  if (typeof returned === "object" && types.isGeneratorObject(returned))
    throw new TypeError("the function is a generator, so its body never ran; remove the `*`");
}
