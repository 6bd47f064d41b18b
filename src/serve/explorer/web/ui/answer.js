// One request's answer, from waiting to its end. Whatever is cut short or left out is said to be.

/** @import {Json} from "./json.js" */
/** @import {Request} from "./request.js" */
/** @import {Server} from "./server.js" */

import { badge, code, codeBlock, counted, element, fill, notice } from "./dom.js";
import { parseJsonOrUndefined } from "./json.js";
import { EventList, valueView } from "./object-view.js";
import { requestLine } from "./request.js";

/** In characters, of an answer or of one event. */
const LONGEST_READ = 64_000_000;
const LONGEST_TEXT = 500_000;
/** HTTP/2 sends none. */
const REASONS = new Map([
  [200, "OK"],
  [201, "Created"],
  [202, "Accepted"],
  [400, "Bad Request"],
  [401, "Unauthorized"],
  [403, "Forbidden"],
  [404, "Not Found"],
  [409, "Conflict"],
  [422, "Unprocessable Entity"],
]);

export class Answer {
  #request;
  #status = element("span", { className: "status", role: "status" }, badge("Waiting…"));
  #notices = element("div", {});
  #content = element("div", {});

  /** @param {Request} request */
  constructor(request) {
    this.#request = request;
    const head = element("p", { className: "head" }, this.#status, code(requestLine(request)));
    this.element = element("div", { className: "answer" }, head, this.#notices, this.#content);
  }

  /**
   * @param {Server} server
   * @param {AbortSignal} signal
   * @returns {Promise<Json | undefined>} The metadata of the object, if one was written.
   */
  async receive(server, signal) {
    const { operation, url, body, contentType, query } = this.#request;
    const headers = { Accept: "application/json, */*", ...(contentType && { "Content-Type": contentType }) };
    const response = await server.send(url, { method: operation.method, headers, body, signal }).catch(() => undefined);
    if (!response) {
      this.#showNoAnswer(signal.aborted);
      return;
    }
    this.#showHead(response);
    try {
      const value = await this.#showBody(response);
      if (!response.ok || query.has("dryRun")) return;
      if (operation.verb === "delete") this.#notices.append(deletionNotice(value));
      if (operation.verb === "deletecollection") this.#notices.append(...finalizerNotices(value?.items ?? []));
      return operation.subresource && operation.verb === "create" ? undefined : value?.metadata;
    } catch (error) {
      const cause = error instanceof RangeError ? error.message : "The connection broke before the answer ended.";
      this.#notices.append(signal.aborted ? notice("", "Stopped.") : notice("bad", cause));
    }
  }

  /** @param {boolean} isStopped */
  #showNoAnswer(isStopped) {
    fill(this.#status, badge(isStopped ? "Stopped" : "No answer", "bad"));
    const mayHaveHappened = this.#request.operation.method !== "GET";
    const advice = mayHaveHappened ? " The server may still have carried the request out." : "";
    fill(this.#notices, notice("warning", isStopped ? "You stopped waiting." : "The connection failed.", advice));
  }

  /** @param {Response} response */
  #showHead({ ok, status, statusText, type, headers }) {
    const line = type === "opaqueredirect" ? "Redirected" : `${status} ${REASONS.get(status) ?? statusText}`;
    const isWrite = this.#request.operation.method !== "GET";
    const isDryRun = isWrite && this.#request.query.has("dryRun");
    const mayBeApplied = isWrite && !isDryRun && [500, 502, 504].includes(status);
    fill(this.#status, badge(line, ok ? "good" : "bad"));
    fill(
      this.#notices,
      type === "opaqueredirect" && notice("warning", "The redirect was not followed."),
      mayBeApplied && notice("warning", "The write may have been applied. Check the object before you repeat it."),
      ok && isDryRun && notice("", "This was a dry run: nothing was changed."),
      ...warningsIn(headers).map((warning) => notice("warning", `Warning: ${warning}`)),
    );
  }

  /** @param {Response} response */
  async #showBody(response) {
    const isJson = response.headers.get("Content-Type")?.includes("json");
    const watch = this.#request.query.get("watch")?.toLowerCase() ?? "false";
    const isWatch = this.#request.operation.method === "GET" && !this.#request.name && !["false", "0"].includes(watch);
    if (!isJson) return this.#showText(response);
    if (isWatch && response.ok) return this.#showEvents(response);
    let text = "";
    for await (const piece of piecesOf(response)) text = bounded(text + piece);
    const value = parseJsonOrUndefined(text);
    fill(this.#content, value === undefined ? codeBlock(text.slice(0, LONGEST_TEXT)) : valueView(value));
    if (value === undefined) this.#notices.append(notice("warning", "The answer is not JSON. This is how it begins."));
    return value;
  }

  /** @param {Response} response */
  async #showEvents(response) {
    const events = new EventList();
    fill(this.#content, events.element);
    let rest = "";
    for await (const piece of piecesOf(response)) {
      const lines = bounded(rest + piece).split("\n");
      rest = lines.pop() ?? "";
      events.add(lines.filter((line) => line.trim()));
    }
    this.#notices.append(notice("", "The server ended the watch."));
  }

  /**
   * As it comes, so that a log can be followed.
   * @param {Response} response
   */
  async #showText(response) {
    const block = codeBlock("");
    let room = LONGEST_TEXT;
    for await (const piece of piecesOf(response)) {
      if (!block.parentNode) fill(this.#content, block);
      block.append(piece.slice(0, room));
      room -= piece.length;
      if (room < 0) throw new RangeError(`Only the first ${LONGEST_TEXT.toLocaleString("en")} characters are shown.`);
    }
  }
}

/** @param {Json | undefined} answer A Status, or the object. */
function deletionNotice(answer) {
  const { finalizers = [], deletionTimestamp, deletionGracePeriodSeconds } = answer?.metadata ?? {};
  if (!deletionTimestamp) return notice("", "The object is gone.");
  if (finalizers.length > 0) return notice("warning", `The object waits for its finalizers: ${finalizers.join(", ")}.`);
  const seconds = deletionGracePeriodSeconds ? `, within ${deletionGracePeriodSeconds} seconds` : "";
  return notice("", `The object is being deleted${seconds}.`);
}

/** @param {Json[]} deleted A server may list them as they were before the deletion. */
function finalizerNotices(deleted) {
  const waiting = deleted.filter((object) => object.metadata?.finalizers?.length > 0);
  const verb = waiting.length === 1 ? "waits for its" : "wait for their";
  const rest = deleted.length - waiting.length;
  return [
    ...(waiting.length > 0 ? [notice("warning", `${counted(waiting.length, "object")} ${verb} finalizers.`)] : []),
    ...(rest > 0 ? [notice("", `${counted(rest, "object")} had no finalizer to wait for.`)] : []),
  ];
}

/** @param {Response} response */
async function* piecesOf(response) {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  for (let piece = await reader?.read(); piece && !piece.done; piece = await reader?.read()) yield piece.value;
}

/** @param {string} text */
function bounded(text) {
  if (text.length > LONGEST_READ) throw new RangeError("The answer is too large to show. Try a query with limit=500.");
  return text;
}

/**
 * A browser joins the headers with commas, and reads their bytes as Latin-1.
 * @param {Headers} headers
 */
function warningsIn(headers) {
  const bytes = Uint8Array.from(headers.get("Warning") ?? "", (letter) => letter.charCodeAt(0));
  const warnings = new TextDecoder().decode(bytes).matchAll(/\d{3} \S+ "((?:[^"\\]|\\.)*)"/g);
  return Array.from(warnings, ([, text]) => text.replace(/\\(.)/g, "$1"));
}
