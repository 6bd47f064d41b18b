// Writes YAML that Kubernetes reads back as the same value. Reading it is left to the server.

import { isObject } from "./json.js";

const PLAIN = /^[A-Za-z/][\w./-]*(?:[ :][\w./-]+)*$/;
const KEYWORD = /^(y|n|yes|no|on|off|true|false|null)$/i;
const LONGEST_PLAIN = 200;
/** JSON leaves these as they are, but YAML refuses them or takes them for line breaks. */
const UNPRINTABLE = /[\u007f-\u009f\u2028\u2029\ufeff\ufffe\uffff]/g;
const FIRST_KEYS = ["apiVersion", "kind", "metadata"];

/** @param {unknown} value */
export function toYaml(value) {
  const first = isObject(value) ? FIRST_KEYS.filter((key) => key in value) : [];
  const ordered = isObject(value) ? { ...Object.fromEntries(first.map((key) => [key, null])), ...value } : value;
  return `${linesOf(ordered).join("\n")}\n`;
}

/**
 * @param {unknown} value
 * @returns {string[]}
 */
function linesOf(value) {
  if (isFilledList(value)) {
    return value.flatMap((item) => linesOf(item).map((line, index) => (index === 0 ? `- ${line}` : indented(line))));
  }
  if (isFilledObject(value)) return Object.entries(value).flatMap(([key, member]) => linesOfMember(key, member));
  return [typeof value === "string" ? scalar(value) : JSON.stringify(value)];
}

/**
 * @param {string} key
 * @param {unknown} value
 */
function linesOfMember(key, value) {
  const label = `${scalar(key)}:`;
  if (isFilledList(value)) return [label, ...linesOf(value)];
  if (isFilledObject(value)) return [label, ...linesOf(value).map(indented)];
  if (!isBlock(value)) return [`${label} ${linesOf(value)[0]}`];
  const lines = value.replace(/\n$/, "").split("\n");
  return [`${label} ${value.endsWith("\n") ? "|" : "|-"}`, ...lines.map(indented)];
}

/** @param {string} text */
function scalar(text) {
  if (text.length <= LONGEST_PLAIN && PLAIN.test(text) && !KEYWORD.test(text)) return text;
  const escaped = (/** @type {string} */ letter) => `\\u${letter.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return JSON.stringify(text).replace(UNPRINTABLE, escaped);
}

/**
 * @param {unknown} value
 * @returns {value is string}
 */
function isBlock(value) {
  return typeof value === "string" && value.includes("\n") && !/^\s|[^\n -~]| \n|\n\n$| $/.test(value);
}

/** @param {string} line */
const indented = (line) => line && `  ${line}`;

/** @type {(value: unknown) => value is unknown[]} */
const isFilledList = (value) => Array.isArray(value) && value.length > 0;

/** @type {(value: unknown) => value is object} */
const isFilledObject = (value) => isObject(value) && Object.keys(value).length > 0;
