// Compiles only against the types of a bundle with open=preserving.

import type { Gadget } from "./api/types.gen";

declare const gadget: Omit<Gadget, "status">;
export const name: string | undefined = gadget.metadata?.name;
// @ts-expect-error: the field is misspelt
export const misspelt = gadget.metadata?.nmae;
