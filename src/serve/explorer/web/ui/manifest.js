// What a body says that it is. Only the server reads YAML, so this knows just its usual layouts.

import { parseJsonOrUndefined } from "./json.js";

const KIND = /^kind: *["']?(\w+)/m;
const NAME_IN_BLOCK = /^metadata: *\n(?=( +))(?: .*\n)*?\1name: *["']?([^\s"']+)/m;
const NAME_IN_BRACES = /^metadata: *\{ *name: *["']?([^\s"',}]+)/m;

/**
 * @param {string} body
 * @returns {{kind?: string, name?: string}}
 */
export function identityIn(body) {
  const object = parseJsonOrUndefined(body);
  if (object) return { kind: object.kind, name: object.metadata?.name };
  return { kind: body.match(KIND)?.[1], name: body.match(NAME_IN_BLOCK)?.[2] ?? body.match(NAME_IN_BRACES)?.[1] };
}
