// What was typed into the request panel. It lasts as long as the tab, but a Secret's only as long as the page.

/** @import {Kind} from "./kinds.js" */
/** @import {Input} from "./request.js" */

import { parseJsonOrUndefined } from "./json.js";
import { keyOf } from "./kinds.js";

/** @type {Map<string, string>} */
const inMemory = new Map();

let owner = withStorage((storage) => storage.getItem("draft owner"));

/**
 * Another token may be another person's. The checksum outlasts a reload, and is too short to give the token away.
 * @param {string} token
 */
export function keepDraftsOnlyOf(token) {
  const checksum = String(Array.from(token).reduce((sum, letter) => (sum * 257 + letter.charCodeAt(0)) % 16777213, 0));
  if (checksum === owner) return;
  owner = checksum;
  inMemory.clear();
  withStorage((storage) => {
    for (const key of Object.keys(storage).filter((key) => key.startsWith("draft "))) storage.removeItem(key);
    storage.setItem("draft owner", checksum);
  });
}

export class Drafts {
  #prefix;
  #isSecret;

  /**
   * @param {string} server The workspace's URL.
   * @param {Kind} kind
   */
  constructor(server, kind) {
    this.#prefix = `draft ${server} ${keyOf(kind)}`;
    this.#isSecret = keyOf(kind) === "v1/Secret";
  }

  /**
   * A kind's operations share the object that they aim at and the dry run, and nothing else.
   * @param {string} operation
   * @returns {Partial<Input>}
   */
  read(operation) {
    return { ...this.#get("object"), ...this.#get(operation) };
  }

  /**
   * @param {string} operation
   * @param {Partial<Input>} input
   */
  write(operation, { namespace, name, isDryRun, ...rest }) {
    this.#set("object", { namespace, name, isDryRun });
    this.#set(operation, rest);
  }

  /** @param {string} name */
  #get(name) {
    const key = `${this.#prefix} ${name}`;
    return parseJsonOrUndefined(inMemory.get(key) ?? withStorage((storage) => storage.getItem(key)) ?? "");
  }

  /**
   * @param {string} name
   * @param {Partial<Input>} draft
   */
  #set(name, draft) {
    const [key, text] = [`${this.#prefix} ${name}`, JSON.stringify(draft)];
    inMemory.set(key, text);
    if (!this.#isSecret) withStorage((storage) => storage.setItem(key, text));
  }
}

/**
 * The storage may be full or forbidden. The draft is then only in memory.
 * @template Result
 * @param {(storage: Storage) => Result} use
 */
function withStorage(use) {
  try {
    return use(sessionStorage);
  } catch {
    return undefined;
  }
}
