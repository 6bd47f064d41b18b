// The index of a workspace's kinds, which `documents/reference` makes.

/** @typedef {{name: string, apiVersion: string, kind: string, verbs: string[]}} Subresource */

/**
 * @typedef {object} Kind One version of one.
 * @property {string} group
 * @property {string} version
 * @property {string} apiVersion
 * @property {string} name
 * @property {string} plural
 * @property {string[]} shortNames
 * @property {string[]} categories
 * @property {boolean} isNamespaced
 * @property {boolean} isCustom
 * @property {boolean} isOwn Neither Kubernetes' nor kcp's.
 * @property {string[]} verbs
 * @property {Subresource[]} subresources
 * @property {string | null} deprecation
 */

/** @param {Kind} kind */
export function keyOf(kind) {
  return `${kind.apiVersion}/${kind.name}`;
}

/** @param {Kind} kind */
export function versionLabel({ version, deprecation }) {
  return deprecation === null ? version : `${version} (deprecated)`;
}

/** @param {Kind} kind */
export function apiVersionLabel(kind) {
  return versionLabel({ ...kind, version: kind.apiVersion });
}

/** @param {Kind} kind */
export function fileOf(kind) {
  return `${kind.group}/${kind.name.toLowerCase()}_${kind.version}.json`;
}

/**
 * @param {Kind[]} kinds
 * @param {Kind} kind
 */
export function versionsOf(kinds, kind) {
  return kinds.filter((other) => other.group === kind.group && other.name === kind.name);
}

/**
 * The index has each kind's preferred version first.
 * @param {Kind[]} kinds
 */
export function preferredOf(kinds) {
  return Array.from(Map.groupBy(kinds, (kind) => `${kind.group}/${kind.name}`).values(), ([first]) => first);
}

/**
 * The workspace's own groups come first.
 * @param {Kind[]} kinds
 */
export function byGroup(kinds) {
  const ownFirst = preferredOf(kinds).sort((a, b) => Number(b.isOwn) - Number(a.isOwn));
  return Array.from(Map.groupBy(ownFirst, (kind) => kind.group));
}

/**
 * The kinds that every word fits, the best first.
 * @param {Kind[]} kinds
 * @param {string} text
 */
export function searchKinds(kinds, text) {
  const words = text.toLowerCase().split(/\s+/).filter(Boolean);
  const ranked = kinds.map((kind) => ({ kind, rank: Math.max(...words.map((word) => rank(kind, word))) }));
  const matching = ranked.filter(({ rank }) => rank < Infinity);
  matching.sort((a, b) => a.rank - b.rank || Number(b.kind.isOwn) - Number(a.kind.isOwn));
  return preferredOf(matching.map(({ kind }) => kind));
}

/**
 * @param {Kind} kind
 * @param {string} word
 */
function rank(kind, word) {
  const names = [kind.name.toLowerCase(), kind.plural, ...kind.shortNames];
  if (names.includes(word)) return 0;
  if (names.some((name) => name.startsWith(word))) return 1;
  if (names.some((name) => name.includes(word))) return 2;
  const others = [keyOf(kind).toLowerCase(), `${kind.plural}.${kind.group}`, ...kind.categories];
  return others.some((name) => name.includes(word)) ? 3 : Infinity;
}
