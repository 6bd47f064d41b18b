// JSON whose numbers keep their digits. A double holds 15 of them, and Kubernetes' integers have up to 19.

/** @typedef {Record<string, any>} Json */

/** TypeScript does not know rawJSON yet. */
const exact = /** @type {any} */ (JSON);

/** @param {string} text */
export function parseJson(text) {
  return /\d{16}/.test(text) ? exact.parse(text, keepDigits) : JSON.parse(text);
}

/** @param {string} text */
export function parseJsonOrUndefined(text) {
  try {
    return parseJson(text);
  } catch {
    return undefined;
  }
}

/**
 * @param {string} _
 * @param {unknown} value
 * @param {{source: string}} context
 */
function keepDigits(_, value, context) {
  const isRounded = Number.isInteger(value) && !Number.isSafeInteger(value);
  return isRounded ? exact.rawJSON(context.source) : value;
}

/**
 * @param {unknown} value
 * @returns {value is Json}
 */
export function isObject(value) {
  return typeof value === "object" && value !== null && !Array.isArray(value) && !exact.isRawJSON?.(value);
}

/** @param {unknown} value */
export function toJson(value) {
  return JSON.stringify(value, null, 2);
}
